#include "server/worker/sandbox/paths.h"

#include <link.h>

#include <set>

#include "common/posix/file.h"
#include "server/ipc/system_files.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProcFiles[] = {"/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat",
                                      "/proc/loadavg"};
constexpr const char* kSinks[] = {"/dev/null", "/dev/zero"};

// The program, which a backtrace reads; the plug-ins; and the folders of its libraries, where a
// wheel keeps those of the plug-ins too.
std::set<fs::path> OwnInstallation() {
  std::error_code ignored;
  std::set<fs::path> paths = {fs::read_symlink("/proc/self/exe", ignored),
                              OwnFolder().parent_path() / "lib/farcall"};
  const auto add = [](dl_phdr_info* library, size_t, void* found) {
    if (const fs::path path = library->dlpi_name; path.is_absolute()) {
      static_cast<std::set<fs::path>*>(found)->insert(path.parent_path());
    }
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  return paths;
}

}  // namespace

std::vector<GrantedPath> GrantedPaths(const ipc::Launch& launch, const DriverNeeds& drivers) {
  using enum GrantedPath::Access;
  std::vector<GrantedPath> granted = {{launch.folder, kWrite}};
  const auto add = [&](const auto& paths, GrantedPath::Access access) {
    for (const auto& path : paths) granted.push_back({path, access});
  };
  add(ipc::kSystemFiles, kRead);
  add(kProcFiles, kRead);
  add(OwnInstallation(), kRead);
  add(kSinks, kWrite);
  add(drivers.readable, kRead);
  add(drivers.writable, kWrite);
  add(drivers.listable, kList);
  add(launch.readable, kRead);
  add(launch.writable, kWrite);
  return granted;
}

}  // namespace farcall::server
