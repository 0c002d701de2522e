// Modules of accelerator kernels: OpenCL C, PTX and cubins. A kernel is called as a plain C
// function is, by its signature, and runs on the device that its tensors are on.
#ifndef FARCALL_SERVER_LOADERS_KERNELS_H_
#define FARCALL_SERVER_LOADERS_KERNELS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/loaders/callable.h"

namespace farcall::server {

// Dimension expressions, one for each axis.
struct LaunchSizes {
  bool empty() const { return grid.empty() && block.empty(); }

  std::vector<std::string> grid;
  std::vector<std::string> block;
};

// The kind of device that the file is for, if it holds kernels.
std::optional<DLDeviceType> KernelsFor(std::string_view name, std::string_view contents);

// It fails if they build for none of the devices.
absl::StatusOr<Module> LoadKernels(const std::string& name, DLDeviceType type,
                                   std::string_view contents);

bool HoldsKernels(const Module& module);

absl::StatusOr<std::shared_ptr<const Callable>> FindKernel(const Module& module,
                                                           const std::string& name,
                                                           const std::string& signature,
                                                           const LaunchSizes& sizes);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_KERNELS_H_
