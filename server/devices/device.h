// What the worker asks of anything that holds tensors and runs code. The CPU is built in. Each kind
// of accelerator is a plug-in, lib/farcall/NAME.so, of the same build as the worker.
#ifndef FARCALL_SERVER_DEVICES_DEVICE_H_
#define FARCALL_SERVER_DEVICES_DEVICE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/value/elements.h"
#include "common/value/status.h"
#include "farcall/tensor.h"

namespace farcall::server {

struct DeviceFacts {
  std::string name;
  uint64_t memory_bytes = 0;
  uint32_t cores = 0;
  std::string architecture;  // What to compile for, if that is not the server's target: "sm_90".
};

// What a device does not report is absent.
struct Sensors {
  std::optional<double> frequency_hz;
  std::optional<double> memory_frequency_hz;
  std::optional<double> temperature_c;
  std::optional<std::string> throttling;  // Why the clocks are held down, if they are.
};

struct Elapsed {
  uint64_t timed_ns = 0;    // By the device's own clock.
  uint64_t between_ns = 0;  // Spent between kernels, where the device times each apart.
  uint64_t stray_ns = 0;    // Spent afterwards, waiting for work that the timing did not cover.
};

// The CPU or one accelerator. It is never destroyed. Allocate, Fill and dropping a tensor are
// thread-safe. The rest is for the worker's main thread.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceFacts Describe() const = 0;
  virtual Sensors ReadSensors() { return {}; }
  virtual absl::StatusOr<Tensor> Allocate(const Shape& shape, DLDataType dtype) = 0;
  // Sets every byte of a tensor that Allocate gave, and waits for that.
  virtual absl::Status Fill(const Tensor& tensor, char byte) = 0;
  // Between contiguous tensors of one size, each on this device or the host. It waits.
  virtual absl::Status Copy(const Tensor& from, const Tensor& to) = 0;
  // Waits for all of the device's work. After a failure the process cannot use the device again.
  virtual absl::Status Synchronize() = 0;
  // Runs `work`, and waits for what it has started.
  virtual absl::StatusOr<Elapsed> Time(absl::FunctionRef<absl::Status()> work) = 0;
  virtual absl::Status FlushCache(std::span<const Tensor> tensors) = 0;
};

// What a driver or a module's code tells of one of a kernel's parameters.
struct KernelParameter {
  enum class Kind { kUnknown, kValue, kPointer, kLocal };

  Kind kind = Kind::kUnknown;
  std::string type;  // "float*". This and the name are empty if they are not known.
  std::string name;
  bool is_const = false;  // It points to what the kernel cannot change.
  size_t size = 0;        // In bytes, or 0 if that is not known.
};

// One launch of a kernel, with all that it needs.
struct KernelCall {
  struct Argument {
    KernelParameter::Kind kind = KernelParameter::Kind::kValue;
    std::string bytes;  // Of a value.
    Tensor tensor;      // Of a pointer, unless that is null.
    uint64_t local_bytes = 0;
  };

  size_t block_threads() const {
    return std::accumulate(block.begin(), block.end(), size_t{1}, std::multiplies<>());
  }

  std::string name;
  std::vector<Argument> arguments;
  uint64_t shared_bytes = 0;  // CUDA's dynamic shared memory, which is no parameter.
  std::vector<size_t> grid;   // Threads in all, on 1 to 3 axes. None is 0.
  std::vector<size_t> block;  // Empty, or a divisor of each.
};

// What one launch takes of its device, as in KernelProfile of profile.proto. What the driver does
// not tell is absent.
struct KernelResources {
  std::optional<uint32_t> registers;
  std::optional<uint64_t> local_bytes;
  std::optional<uint64_t> private_bytes;
  std::optional<uint64_t> spill_bytes;
  std::optional<uint32_t> most_block_threads;
  std::optional<uint32_t> warp_threads;
  std::optional<double> occupancy;
  std::string occupancy_limit;
  std::string note;  // A sentence on what is absent.
};

// A kernel that is bound to its arguments. Whoever prepared it owns it, and its Program must
// outlive it.
class Launch {
 public:
  virtual ~Launch() = default;

  // Starts the kernel so many times, and does not wait.
  virtual absl::Status Start(uint64_t times) = 0;
  virtual KernelResources Resources() const = 0;
};

// The kernels of one module, built for one device. Whoever built it owns it.
class Program {
 public:
  virtual ~Program() = default;

  // As the driver knows them, which for C++ is mangled.
  virtual std::vector<std::string> Names() const = 0;
  // Empty if not even their count is known.
  virtual std::optional<std::vector<KernelParameter>> Parameters(const std::string& name) const = 0;
  // The arguments must fit the parameters: a driver would take a number for an address.
  virtual absl::StatusOr<std::unique_ptr<Launch>> Prepare(KernelCall call) = 0;
};

// A Device that has memory of its own, and builds kernels. Its Driver makes it.
class Accelerator : public Device {
 public:
  // Makes this the calling thread's device. Call it before any other method but Describe.
  virtual absl::Status Activate() = 0;
  // A CUstream, or a cl_command_queue.
  virtual void* stream() const = 0;
  // A tensor that lies in `whole`, which Allocate gave, and keeps it alive. `offset` is a multiple
  // of 4096. It is thread-safe.
  virtual absl::StatusOr<Tensor> PartOf(const Tensor& whole, uint64_t offset, const Shape& shape,
                                        DLDataType dtype) = 0;
  // A failure to build is kBadModule, and has the driver's log. Only OpenCL takes `options`.
  virtual absl::StatusOr<std::unique_ptr<Program>> Build(const std::string& code,
                                                         const std::string& options) = 0;
};

// A contiguous tensor that owns `memory`, which is also its `data`.
inline Tensor WrapMemory(const std::shared_ptr<void>& memory, DLDevice place, const Shape& shape,
                         DLDataType dtype) {
  return Tensor::Wrap({memory.get(), place, static_cast<int>(shape.size()), dtype,
                       const_cast<int64_t*>(shape.data())},
                      memory);
}

// The object of an accelerator's plug-in.
class Driver {
 public:
  virtual ~Driver() = default;

  // Lists its devices, which are never destroyed, or says why it cannot.
  virtual absl::StatusOr<std::vector<Accelerator*>> Open() = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_DEVICES_DEVICE_H_
