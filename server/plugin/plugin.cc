#include "server/plugin/plugin.h"

#include <dlfcn.h>

#include <filesystem>
#include <string>

#include "common/posix/file.h"

namespace farcall::server {

absl::StatusOr<void*> OpenPluginObject(std::string_view name) {
  const std::string file = Cat("lib/farcall/", name, ".so");
  const std::filesystem::path path = OwnFolder().parent_path() / file;
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin == nullptr ? nullptr : dlsym(plugin, "farcall_plugin");
  if (entry == nullptr) {
    return Failure(ErrorKind::kUnsupported, "lacks the plug-in ", file, " (", dlerror(), ")");
  }
  return reinterpret_cast<void* (*)(const FarcallHost*)>(entry)(farcall_host);
}

}  // namespace farcall::server
