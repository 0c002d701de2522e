#include "server/worker/sandbox/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "common/posix/file.h"

namespace farcall::server {
namespace {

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

uint64_t RightsKnownTo(int version) {
  return (kRefer - 1) | (version >= 2 ? kRefer : 0) | (version >= 3 ? kTruncate : 0) |
         (version >= 5 ? kDeviceIoctl : 0);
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

absl::Status EnterLandlock(int version, const std::vector<GrantedPath>& paths,
                           bool may_make_sockets) {
  const uint64_t unhandled = may_make_sockets ? LANDLOCK_ACCESS_FS_MAKE_SOCK : 0;
  const RulesetAttributes handled = {.handled_access_fs = RightsKnownTo(version) & ~unhandled,
                                     .scoped = version >= kLandlockWithSignals ? kScopeSignals : 0};
  const Fd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)));
  if (!ruleset.valid()) return ErrnoFailure("cannot make Landlock's rules");

  // A rule names an inode, and /proc makes a new one once its cache has dropped the old.
  static std::vector<Fd> pinned;
  for (const auto& [path, access] : paths) {
    Fd file(open(path.c_str(), O_PATH | O_CLOEXEC));
    struct stat about = {};
    // What is not there gets no rule, and so stays out of reach.
    if (fstat(file.get(), &about) != 0) continue;
    uint64_t rights = access == GrantedPath::Access::kWrite  ? kWrite
                      : access == GrantedPath::Access::kRead ? kRead
                                                             : LANDLOCK_ACCESS_FS_READ_DIR;
    if (!S_ISDIR(about.st_mode)) rights &= kOfFiles;
    const landlock_path_beneath_attr rule = {rights & handled.handled_access_fs, file.get()};
    if (syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
      return ErrnoFailure(Cat("Landlock cannot grant ", path.string()));
    }
    if (path.string().starts_with("/proc/")) pinned.push_back(std::move(file));
  }

  if (syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0) return absl::OkStatus();
  return ErrnoFailure("cannot enter Landlock");
}

}  // namespace farcall::server
