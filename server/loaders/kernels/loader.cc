// Loads an accelerator's kernels: OpenCL C, PTX and cubins.
#include "server/loaders/loader.h"

#include <elf.h>

#include <optional>

#include "server/loaders/kernels/kernel.h"

namespace farcall::server::kernels {
namespace {

bool IsCubin(std::string_view contents) {
  constexpr size_t kAt = offsetof(Elf64_Ehdr, e_machine);
  return contents.starts_with(ELFMAG) && contents.size() > kAt &&
         static_cast<uint8_t>(contents[kAt]) == EM_CUDA;
}

class KernelModule final : public LoadedModule {
 public:
  explicit KernelModule(std::shared_ptr<KernelFile> file) : file_(std::move(file)) {}

  absl::StatusOr<std::vector<std::string>> FunctionNames() const override { return file_->Names(); }

  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const override {
    return FindKernel(file_, request);
  }

  bool TakesLaunchSizes() const override { return true; }

 private:
  const std::shared_ptr<KernelFile> file_;
};

// The kind of device that the file is for, if it holds kernels.
std::optional<DLDeviceType> DeviceTypeOf(const ModuleFile& file) {
  if (IsCubin(file.contents) || file.extension == ".ptx" || file.extension == ".cubin") {
    return kDLCUDA;
  }
  if (file.extension == ".cl") return kDLOpenCL;
  return std::nullopt;
}

bool Accepts(const ModuleFile& file) { return DeviceTypeOf(file).has_value(); }

// It fails if the kernels build for none of the devices.
absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
  std::string_view code = file.contents;
  if (!IsCubin(code)) {
    if (code.empty() || code.find('\0') != std::string_view::npos) {
      return Failure(ErrorKind::kBadModule, file.name,
                     code.empty() ? " is empty" : " is neither a cubin nor UTF-8 text");
    }
    if (code.starts_with("\xEF\xBB\xBF")) code.remove_prefix(3);
  }
  FARCALL_ASSIGN_OR_RETURN(
      auto kernels,
      KernelFile::Build(file.name, DeviceTypeOf(file).value_or(kDLCPU), std::string(code)));
  return std::make_unique<KernelModule>(std::move(kernels));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::kernels
