// Loads PTX or a cubin, and binds its kernels to their arguments.
#ifndef FARCALL_SERVER_DEVICES_CUDA_MODULE_H_
#define FARCALL_SERVER_DEVICES_CUDA_MODULE_H_

#include "server/devices/cuda/launch.h"

namespace farcall::server::cuda {

absl::StatusOr<std::unique_ptr<Program>> LoadModule(const Gpu& gpu, const std::string& code);

}  // namespace farcall::server::cuda

#endif  // FARCALL_SERVER_DEVICES_CUDA_MODULE_H_
