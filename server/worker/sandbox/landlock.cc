#include "server/worker/sandbox/landlock.h"

#include <fcntl.h>
#include <link.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <set>

#include "common/posix/file.h"
#include "server/ipc/system_files.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// These are newer than the headers of Debian 12.
constexpr uint64_t kRefer = 1 << 13;
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kDeviceIoctl = 1 << 15;
constexpr uint64_t kScopeSignals = 1 << 1;
struct RulesetAttributes {
  uint64_t handled_access_fs;
  uint64_t handled_access_net;
  uint64_t scoped;
};

constexpr uint64_t kRead =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kWrite =
    ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SOCK);
// Those that mean something for what is not a folder.
constexpr uint64_t kOfFiles = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                              LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate | kDeviceIoctl;

constexpr const char* kProcFiles[] = {"/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat",
                                      "/proc/loadavg"};
constexpr const char* kSinks[] = {"/dev/null", "/dev/zero"};

uint64_t RightsKnownTo(int version) {
  return (kRefer - 1) | (version >= 2 ? kRefer : 0) | (version >= 3 ? kTruncate : 0) |
         (version >= 5 ? kDeviceIoctl : 0);
}

// The program, which a backtrace reads; the plug-ins; and the folders of its libraries, where a
// wheel keeps those of the plug-ins too.
std::set<fs::path> OwnInstallation() {
  std::set<fs::path> paths = {"/proc/self/exe", OwnFolder().parent_path() / "lib/farcall"};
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

LandlockSupport LandlockSupport::OfThisKernel() {
  const int64_t version =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (version > 0) return {static_cast<int>(version)};
  if (errno == EOPNOTSUPP) {
    return {0, "the kernel's Landlock is turned off", "Boot with 'landlock' in the lsm= list"};
  }
  if (errno == ENOSYS) {
    return {0, "the kernel has no Landlock",
            "Use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK (in a container, the "
            "seccomp profile must allow it too)"};
  }
  return {0, "a seccomp filter around the server forbids Landlock",
          "Allow the landlock_* calls in the container's or the service's profile"};
}

absl::Status EnterLandlock(int version, const ipc::Launch& launch, const DriverNeeds& drivers) {
  const RulesetAttributes handled = {.handled_access_fs = RightsKnownTo(version),
                                     .scoped = version >= kLandlockWithSignals ? kScopeSignals : 0};
  const Fd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)));
  if (!ruleset.valid()) return ErrnoFailure("cannot make Landlock's rules");

  absl::Status status;
  // What is not there gets no rule, and so stays out of reach.
  const auto allow = [&](const fs::path& path, uint64_t rights) {
    Fd file(open(path.c_str(), O_PATH | O_CLOEXEC));
    struct stat about = {};
    if (fstat(file.get(), &about) != 0) return file;
    if (!S_ISDIR(about.st_mode)) rights &= kOfFiles;
    const landlock_path_beneath_attr rule = {rights & handled.handled_access_fs, file.get()};
    if (syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
      status.Update(ErrnoFailure(Cat("Landlock cannot grant ", path.string())));
    }
    return file;
  };
  for (const char* path : ipc::kSystemFiles) allow(path, kRead);
  // A rule names an inode, and /proc makes a new one once its cache has dropped the old.
  static std::vector<Fd> pinned;
  const auto allow_and_pin = [&](const std::string& path, uint64_t rights) {
    Fd file = allow(path, rights);
    if (path.starts_with("/proc/")) pinned.push_back(std::move(file));
  };
  for (const char* path : kProcFiles) allow_and_pin(path, kRead);
  for (const std::string& path : drivers.readable) allow_and_pin(path, kRead);
  for (const std::string& path : drivers.writable) allow_and_pin(path, kWrite);
  for (const std::string& path : drivers.listable) allow(path, LANDLOCK_ACCESS_FS_READ_DIR);
  for (const fs::path& path : OwnInstallation()) allow(path, kRead);
  for (const fs::path& path : launch.readable) allow(path, kRead);
  for (const char* path : kSinks) allow(path, kWrite);
  for (const fs::path& path : launch.writable) allow(path, kWrite);
  allow(launch.folder, kWrite);
  FARCALL_RETURN_IF_ERROR(status);

  if (syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0) return absl::OkStatus();
  return ErrnoFailure("cannot enter Landlock");
}

}  // namespace farcall::server
