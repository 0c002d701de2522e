// One file of OpenCL C, PTX or a cubin, built for each device as that is needed.
#ifndef FARCALL_SERVER_LOADERS_KERNELS_KERNEL_FILE_H_
#define FARCALL_SERVER_LOADERS_KERNELS_KERNEL_FILE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/types/cxx_name.h"
#include "server/devices/device.h"

namespace farcall::server::kernels {

// A module and its kernels share it. Only the worker's main thread may call it.
class KernelFile {
 public:
  // Builds `code` for the first device of `type` that it builds for. It fails if there is none.
  static absl::StatusOr<std::shared_ptr<KernelFile>> Build(std::string name, DLDeviceType type,
                                                           std::string code);
  KernelFile(std::string name, DLDeviceType type, std::string code);

  absl::StatusOr<Program*> For(DLDevice place);
  DLDevice home() const { return home_; }

  // As the source has them. Overloads have their parameters too.
  std::vector<std::string> Names() const;
  // The kernel that a user means by `name`, which may be a part of a C++ name, or a mangled one.
  absl::StatusOr<types::NamedFunction> Find(const std::string& name) const;

 private:
  const std::string name_;
  const std::string code_;
  std::string options_;  // For OpenCL's compiler.
  DLDevice home_;
  std::map<int, std::unique_ptr<Program>> programs_;
  std::vector<types::NamedFunction> kernels_;
};

}  // namespace farcall::server::kernels

#endif  // FARCALL_SERVER_LOADERS_KERNELS_KERNEL_FILE_H_
