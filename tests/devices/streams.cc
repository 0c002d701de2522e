// A native module that puts work of its own on an accelerator.
#include <cstring>

#include "farcall/module.h"
#include "tests/devices/driver.h"

namespace {

using farcall::Tensor;

void Clear(const Tensor& x, CUstream stream) {
  CUDA(cuMemsetD8Async)(reinterpret_cast<CUdeviceptr>(x.data()), 0, x.byte_size(), stream);
}

}  // namespace

FARCALL_EXPORT(zeros_like, [](const Tensor& like) {
  Tensor x = Tensor::Empty(like.shape(), like.dtype(), like.device());
  if (x.device().device_type == kDLCUDA) {
    Clear(x, static_cast<CUstream>(farcall::StreamOf(x.device())));
  } else if (x.device().device_type == kDLOpenCL) {
    const char zero = 0;
    OPENCL(clEnqueueFillBuffer)
    (static_cast<cl_command_queue>(farcall::StreamOf(x.device())), static_cast<cl_mem>(x.data()),
     &zero, 1, 0, x.byte_size(), 0, nullptr, nullptr);
  } else {
    std::memset(x.data(), 0, x.byte_size());
  }
  return x;
});

FARCALL_EXPORT(clear_on_own_stream, [](const Tensor& x) {
  static CUstream stream = nullptr;
  if (stream == nullptr) CUDA(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING);
  Clear(x, stream);
});
