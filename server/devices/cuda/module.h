// Loads PTX or a cubin, and binds its kernels to their arguments.
#ifndef FARCALL_SERVER_DEVICES_CUDA_MODULE_H_
#define FARCALL_SERVER_DEVICES_CUDA_MODULE_H_

#include "server/devices/cuda/api.h"
#include "server/devices/device.h"

namespace farcall::server::cuda {

// Its kernels run on `stream`.
absl::StatusOr<std::unique_ptr<Program>> LoadModule(CUcontext context, CUstream stream,
                                                    const std::string& code);

}  // namespace farcall::server::cuda

#endif  // FARCALL_SERVER_DEVICES_CUDA_MODULE_H_
