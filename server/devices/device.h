// What the worker asks of anything that holds tensors and runs code. The CPU is built in. Each kind
// of accelerator is a plug-in, lib/farcall/NAME.so, of the same build as the worker.
#ifndef FARCALL_SERVER_DEVICES_DEVICE_H_
#define FARCALL_SERVER_DEVICES_DEVICE_H_

#include <cstdint>
#include <functional>
#include <memory>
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

// One launch of a kernel, with all that it needs.
struct KernelCall {
  struct Argument {
    Tensor tensor;      // Empty for a number.
    uint64_t bits = 0;  // The number, in its first `size` bytes.
    size_t size = 0;
    DLDataType dtype = {};  // Of the number, or of the tensor's scalars.
  };
  std::string name;
  std::vector<Argument> arguments;
  std::vector<size_t> grid;   // Threads in all, on 1 to 3 axes. None is 0.
  std::vector<size_t> block;  // Empty, or a divisor of each.
};

// The kernels of one module, built for one device. Whoever built it owns it.
class Program {
 public:
  // Starts the kernel so many times, and does not wait. The program must outlive it.
  using Launcher = std::function<absl::Status(uint64_t times)>;

  virtual ~Program() = default;
  virtual std::vector<std::string> Names() const = 0;
  virtual absl::StatusOr<Launcher> Prepare(KernelCall call) = 0;
};

// A Device that has memory of its own, and builds kernels. Its Driver makes it.
class Accelerator : public Device {
 public:
  // Makes this the calling thread's device. Call it before any other method but Describe.
  virtual absl::Status Activate() = 0;
  // A CUstream, or a cl_command_queue.
  virtual void* stream() const = 0;
  // A failure to build is kBadModule, and has the driver's log.
  virtual absl::StatusOr<std::unique_ptr<Program>> Build(const std::string& code) = 0;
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
