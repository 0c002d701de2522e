// A native module that puts work of its own on an accelerator.
#include <cstring>

#include "farcall/module.h"
#include "tests/devices/driver.h"

namespace {

using farcall::Tensor;

void Clear(const Tensor& x, CUstream stream) {
  CUDA(cuMemsetD8Async)(reinterpret_cast<CUdeviceptr>(x.data()), 0, x.byte_size(), stream);
}

void ClearOnOwnStream(const Tensor& x) {
  static CUstream stream = nullptr;
  if (stream == nullptr) CUDA(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING);
  Clear(x, stream);
}

Tensor input;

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

FARCALL_EXPORT(clear_on_own_stream, ClearOnOwnStream);

// As in TVM's virtual machine, the call that works has no tensor among its arguments.
FARCALL_EXPORT(set_input, [](Tensor x) { input = std::move(x); });
FARCALL_EXPORT(invoke_stateful, [](bool on_own_stream) {
  if (on_own_stream) return ClearOnOwnStream(input);
  Clear(input, static_cast<CUstream>(farcall::StreamOf(input.device())));
});
