// One kernel as a function. It is called by its signature, as a plain C function is, and runs on
// the device that its tensors are on.
#ifndef FARCALL_SERVER_LOADERS_KERNELS_KERNEL_H_
#define FARCALL_SERVER_LOADERS_KERNELS_KERNEL_H_

#include <memory>

#include "server/loaders/kernels/kernel_file.h"
#include "server/loaders/loader.h"

namespace farcall::server::kernels {

// It fails unless the request has a signature that fits the kernel, and a grid.
absl::StatusOr<std::shared_ptr<const Callable>> FindKernel(std::shared_ptr<KernelFile> file,
                                                           const FunctionRequest& request);

}  // namespace farcall::server::kernels

#endif  // FARCALL_SERVER_LOADERS_KERNELS_KERNEL_H_
