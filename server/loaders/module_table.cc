#include "server/loaders/module_table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/posix/file.h"
#include "server/loaders/unknown_file.h"

namespace farcall::server {
namespace {

constexpr const Loader* kLoaders[] = {
#define FARCALL_LOADER(name) &name::kLoader,
#include "server/loaders/loaders.def"
#undef FARCALL_LOADER
};

// An upload has an extension only on its name, and a registered module only on its path.
std::string ExtensionOf(const LoadRequest& request) {
  const std::filesystem::path named(request.name);
  return absl::AsciiStrToLower(
      (request.path.has_extension() ? request.path : named).extension().string());
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SessionModule>> ModuleTable::Load(const LoadRequest& request) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_id_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const SessionModule> module = by_id_[request.id].lock();
  if (module == nullptr) {
    FARCALL_ASSIGN_OR_RETURN(module, LoadNew(request));
    by_id_[request.id] = module;
  }
  if (request.keep) kept_[request.id] = module;
  return module;
}

absl::StatusOr<std::shared_ptr<const SessionModule>> ModuleTable::LoadNew(
    const LoadRequest& request) {
  std::vector<std::shared_ptr<const SessionModule>> dependencies;
  const auto find_library =
      [&](const std::string& needed) -> absl::StatusOr<std::shared_ptr<SharedLibrary>> {
    FARCALL_ASSIGN_OR_RETURN(const auto found, find_library_(request.id, needed));
    if (!found) return nullptr;
    FARCALL_ASSIGN_OR_RETURN(const auto dependency, Load(*found));
    return dependencies.emplace_back(dependency)->library();
  };
  Mapping contents;
  if (!request.path.empty()) {
    FARCALL_ASSIGN_OR_RETURN(contents, Mapping::OfFile(request.path));
  }
  const ModuleFile file = {.name = request.name,
                           .path = request.path,
                           .extension = ExtensionOf(request),
                           .contents = contents.view(),
                           .threads = request.threads,
                           .context = ModuleContext::Create(request.id),
                           .find_library = find_library};
  const auto* loader =
      std::ranges::find_if(kLoaders, [&](const Loader* next) { return next->accepts(file); });
  if (loader == std::end(kLoaders)) return ExplainUnknownFile(file);
  // A runtime or a driver that the loader opens is not the module's.
  const ModuleContext::Scope scope(ModuleContext::OfWorker());
  FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<LoadedModule> loaded, (*loader)->load(file));
  return std::make_shared<SessionModule>(std::move(loaded), file.context, std::move(dependencies));
}

}  // namespace farcall::server
