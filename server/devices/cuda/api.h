// CUDA's driver API, opened at run time.
#ifndef FARCALL_SERVER_DEVICES_CUDA_API_H_
#define FARCALL_SERVER_DEVICES_CUDA_API_H_

#include <cuda.h>

#include "common/value/status.h"

namespace farcall::server::cuda {

// cuda.h turns some of these names into those of later versions, such as cuMemAlloc_v2.
#define FARCALL_CUDA_FUNCTIONS(X)                \
  X(cuCtxPopCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxSetCurrent)                             \
  X(cuCtxSynchronize)                            \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceGetCount)                            \
  X(cuDeviceGetName)                             \
  X(cuDeviceGetPCIBusId)                         \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuDeviceTotalMem)                            \
  X(cuEventCreate)                               \
  X(cuEventElapsedTime)                          \
  X(cuEventRecord)                               \
  X(cuEventSynchronize)                          \
  X(cuFuncGetAttribute)                          \
  X(cuFuncSetAttribute)                          \
  X(cuGetErrorName)                              \
  X(cuGetErrorString)                            \
  X(cuInit)                                      \
  X(cuLaunchKernel)                              \
  X(cuMemAlloc)                                  \
  X(cuMemAllocHost)                              \
  X(cuMemFree)                                   \
  X(cuMemcpyDtoDAsync)                           \
  X(cuMemcpyDtoHAsync)                           \
  X(cuMemcpyHtoDAsync)                           \
  X(cuMemsetD8Async)                             \
  X(cuModuleGetFunction)                         \
  X(cuModuleLoadDataEx)                          \
  X(cuModuleUnload)                              \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuStreamCreate)                              \
  X(cuStreamSynchronize)

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FARCALL_CUDA_MEMBER(name) decltype(&::name) name = nullptr;
  FARCALL_CUDA_FUNCTIONS(FARCALL_CUDA_MEMBER)
  FARCALL_CUDA_MEMBER(cuFuncGetParamInfo)  // Null before CUDA 12.4.
#undef FARCALL_CUDA_MEMBER
};

// OpenApi fills it, and starts the driver.
inline Api api;
absl::Status OpenApi();

// "cannot `doing`: out of memory (CUDA_ERROR_OUT_OF_MEMORY)", of the kind that the code implies.
absl::Status Check(CUresult code, std::string_view doing);

// Zero if the driver does not tell.
inline int AttributeOf(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  api.cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

// Makes a context the calling thread's, for as long as this lives.
class Current {
 public:
  explicit Current(CUcontext context) { api.cuCtxPushCurrent(context); }
  Current(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    api.cuCtxPopCurrent(&popped);
  }
};

}  // namespace farcall::server::cuda

#endif  // FARCALL_SERVER_DEVICES_CUDA_API_H_
