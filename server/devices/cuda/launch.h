// Launches a kernel, and tells what it takes of the GPU.
#ifndef FARCALL_SERVER_DEVICES_CUDA_LAUNCH_H_
#define FARCALL_SERVER_DEVICES_CUDA_LAUNCH_H_

#include "server/devices/cuda/api.h"
#include "server/devices/device.h"

namespace farcall::server::cuda {

// Where kernels run. Its device owns what it names, and is never destroyed.
struct Gpu {
  CUdevice device;
  CUcontext context;
  CUstream stream;
};

absl::StatusOr<std::unique_ptr<Launch>> PrepareLaunch(const Gpu& gpu, CUfunction kernel,
                                                      KernelCall call);

}  // namespace farcall::server::cuda

#endif  // FARCALL_SERVER_DEVICES_CUDA_LAUNCH_H_
