// One device's command queue, which runs in order, and the timing of what goes through it.
#ifndef FARCALL_SERVER_DEVICES_OPENCL_QUEUE_H_
#define FARCALL_SERVER_DEVICES_OPENCL_QUEUE_H_

#include <vector>

#include "server/devices/device.h"
#include "server/devices/opencl/api.h"

namespace farcall::server::opencl {

// Its device owns it, so it is never destroyed.
class Queue {
 public:
  // Does nothing the second time.
  absl::Status Open(cl_device_id device);

  cl_context context() const { return context_; }
  cl_command_queue get() const { return queue_; }

  absl::Status Launch(cl_kernel kernel, const KernelCall& call);
  absl::Status Finish() const;

  // The time that kernels from Launch ran for. Work that a module enqueues itself is timed between
  // two markers.
  absl::StatusOr<Elapsed> Time(absl::FunctionRef<absl::Status()> work);

 private:
  absl::StatusOr<Owned<cl_event>> Mark() const;
  absl::Status AddUpKernels();

  cl_context context_ = nullptr;
  cl_command_queue queue_ = nullptr;
  bool timing_ = false;
  std::vector<Owned<cl_event>> kernels_;
  std::optional<uint64_t> kernels_ns_;
};

}  // namespace farcall::server::opencl

#endif  // FARCALL_SERVER_DEVICES_OPENCL_QUEUE_H_
