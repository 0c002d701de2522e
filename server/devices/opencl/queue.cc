#include "server/devices/opencl/queue.h"

#include <chrono>

namespace farcall::server::opencl {
namespace {

// Each takes memory in the driver, and a batch may have a million launches.
constexpr size_t kMostEvents = 256;

absl::StatusOr<uint64_t> NsBetween(cl_event first, cl_profiling_info moment, cl_event last) {
  cl_ulong begin = 0;
  cl_ulong end = 0;
  for (const cl_int code :
       {api.clGetEventProfilingInfo(first, moment, sizeof(begin), &begin, nullptr),
        api.clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof(end), &end, nullptr)}) {
    FARCALL_RETURN_IF_ERROR(Check(code, "read the device's clock"));
  }
  return end - std::min(begin, end);
}

}  // namespace

absl::Status Queue::Open(cl_device_id device) {
  cl_int code = CL_SUCCESS;
  if (context_ == nullptr) {
    context_ = api.clCreateContext(nullptr, 1, &device, nullptr, nullptr, &code);
  }
  if (context_ != nullptr && queue_ == nullptr) {
    queue_ = api.clCreateCommandQueue(context_, device, CL_QUEUE_PROFILING_ENABLE, &code);
  }
  return Check(code, "open it");
}

absl::Status Queue::Launch(cl_kernel kernel, const KernelCall& call) {
  cl_event event = nullptr;
  FARCALL_RETURN_IF_ERROR(
      Check(api.clEnqueueNDRangeKernel(queue_, kernel, call.grid.size(), nullptr, call.grid.data(),
                                       call.block.empty() ? nullptr : call.block.data(), 0, nullptr,
                                       timing_ ? &event : nullptr),
            "launch it"));
  if (!timing_) return absl::OkStatus();
  kernels_.emplace_back(event, api.clReleaseEvent);
  return kernels_.size() < kMostEvents ? absl::OkStatus() : AddUpKernels();
}

absl::Status Queue::Finish() const { return Check(api.clFinish(queue_), "finish its work"); }

absl::Status Queue::AddUpKernels() {
  FARCALL_RETURN_IF_ERROR(Finish());
  for (const Owned<cl_event>& kernel : std::exchange(kernels_, {})) {
    FARCALL_ASSIGN_OR_RETURN(const uint64_t ns,
                             NsBetween(kernel.get(), CL_PROFILING_COMMAND_START, kernel.get()));
    kernels_ns_ = kernels_ns_.value_or(0) + ns;
  }
  return absl::OkStatus();
}

absl::StatusOr<Owned<cl_event>> Queue::Mark() const {
  cl_event event = nullptr;
  FARCALL_RETURN_IF_ERROR(
      Check(api.clEnqueueMarkerWithWaitList(queue_, 0, nullptr, &event), "start timing"));
  api.clFlush(queue_);
  return Owned<cl_event>(event, api.clReleaseEvent);
}

absl::StatusOr<Elapsed> Queue::Time(absl::FunctionRef<absl::Status()> work) {
  kernels_.clear();
  kernels_ns_.reset();
  const auto began = std::chrono::steady_clock::now();
  FARCALL_ASSIGN_OR_RETURN(const Owned<cl_event> first, Mark());
  FARCALL_RETURN_IF_ERROR(Finish());
  timing_ = true;
  const absl::Status status = work();
  timing_ = false;
  FARCALL_RETURN_IF_ERROR(status);
  FARCALL_ASSIGN_OR_RETURN(const Owned<cl_event> last, Mark());
  FARCALL_RETURN_IF_ERROR(AddUpKernels());
  if (!kernels_ns_) {
    FARCALL_ASSIGN_OR_RETURN(const uint64_t ns,
                             NsBetween(first.get(), CL_PROFILING_COMMAND_END, last.get()));
    return Elapsed{ns};
  }
  const std::chrono::nanoseconds whole = std::chrono::steady_clock::now() - began;
  return Elapsed{*kernels_ns_, whole.count() - std::min<uint64_t>(whole.count(), *kernels_ns_)};
}

}  // namespace farcall::server::opencl
