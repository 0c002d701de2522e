#include "server/plugin/runtime_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::server {

RuntimeLibrary RuntimeLibrary::Open(std::string_view name, int scope) {
  const char* chosen = std::getenv("FARCALL_RUNTIME_PATH");
  std::vector<std::string> folders = absl::StrSplit(chosen ? chosen : "", ':', absl::SkipEmpty());
  folders.push_back(OwnFolder());
  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    if (std::string path = Cat(folder, "/", name); access(path.c_str(), F_OK) == 0) {
      paths.push_back(std::move(path));
    }
    // A wheel cannot hold a link, so it may have the library only under a name with its version.
    std::error_code error;
    for (std::filesystem::directory_iterator next(folder, error), end; next != end;
         next.increment(error)) {
      if (next->path().filename().string().starts_with(Cat(name, ".")))
        paths.push_back(next->path());
    }
  }
  paths.emplace_back(name);
  RuntimeLibrary library = {std::string(name)};
  for (const std::string& path : paths) {
    library.handle = dlopen(path.c_str(), RTLD_NOW | scope);
    if (library.handle != nullptr) break;
    if (library.why_not.empty()) library.why_not = dlerror();
  }
  return library;
}

std::string RuntimeLibrary::Advice(std::string_view package, std::string_view folder) const {
  return Cat("the server cannot open ", name, " (", why_not, "). Install ", package,
             " from PyPI on the device, or copy the library there, and start farcall-server with "
             "--runtime-dir DIR, where DIR holds it (",
             folder, " in the package)");
}

}  // namespace farcall::server
