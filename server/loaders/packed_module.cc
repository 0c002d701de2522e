#include "server/loaders/packed_module.h"

namespace farcall::server {
namespace {

class PackedModule final : public LoadedModule {
 public:
  PackedModule(Module module, std::shared_ptr<SharedLibrary> library)
      : library_(std::move(library)), module_(std::move(module)) {}

  absl::StatusOr<std::vector<std::string>> FunctionNames() const override {
    return Catch([&] { return module_.FunctionNames(); });
  }

  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const override {
    FARCALL_ASSIGN_OR_RETURN(PackedFunc function, Catch([&] { return module_[request.name]; }));
    if (!function.defined()) {
      return Failure(ErrorKind::kNotFound, "no function '", request.name, "'");
    }
    return MakeCallable(request.name, std::move(function), request.signature);
  }

  std::string SignatureOf(const std::string& name) const override {
    const PackedFunc function = Catch([&] { return module_[name]; }).value_or(PackedFunc());
    const char* signature = function.defined() ? internal::AbiOf(function)->signature : nullptr;
    return signature == nullptr ? "" : signature;
  }

  std::shared_ptr<SharedLibrary> library() const override { return library_; }
  Module value() const override { return module_; }

 private:
  const std::shared_ptr<SharedLibrary> library_;
  const Module module_;
};

}  // namespace

std::unique_ptr<LoadedModule> MakePackedModule(Module module,
                                               std::shared_ptr<SharedLibrary> library) {
  return std::make_unique<PackedModule>(std::move(module), std::move(library));
}

}  // namespace farcall::server
