#include "server/gateway/limits/cgroup.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "common/posix/file.h"
#include "server/gateway/limits/resource_usage.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// An ordinary user can write only to what was delegated. Root can write anywhere, so it needs
// systemd's mark, or the top of a container's own tree.
bool IsDelegated(const fs::path& folder, bool is_top) {
  const auto has = [&](const char* mark) { return getxattr(folder.c_str(), mark, nullptr, 0) > 0; };
  return geteuid() != 0 || is_top || has("user.delegate") || has("trusted.delegate");
}

}  // namespace

fs::path Cgroup::TakeOverOwn() {
  constexpr std::string_view kOnlyVersion2 = "0::/";
  const std::string own = ReadFile("/proc/self/cgroup").value_or("");
  if (!own.starts_with(kOnlyVersion2)) return {};
  const std::string name = own.substr(kOnlyVersion2.size(), own.find('\n') - kOnlyVersion2.size());
  fs::path folder = fs::path("/sys/fs/cgroup") / name;
  if (!IsDelegated(folder, name.empty()) ||
      ReadFile(folder / "cgroup.procs").value_or("") != Cat(getpid(), "\n")) {
    return {};
  }
  // A cgroup that shares out memory may have no process of its own.
  const fs::path leaf = folder / "gateway";
  if (MakeFolders(leaf).ok() && WriteSetting(leaf / "cgroup.procs", "0").ok() &&
      WriteSetting(folder / "cgroup.subtree_control", "+memory +pids").ok()) {
    return folder;
  }
  return {};
}

absl::StatusOr<std::unique_ptr<Cgroup>> Cgroup::Create(const fs::path& parent, uint64_t max_memory,
                                                       uint64_t max_processes) {
  static std::atomic<uint64_t> made = 0;
  std::unique_ptr<Cgroup> cgroup(new Cgroup(parent / Cat("worker-", getpid(), "-", ++made)));
  FARCALL_RETURN_IF_ERROR(MakeFolders(cgroup->path_));
  FARCALL_RETURN_IF_ERROR(cgroup->SetMaxMemory(max_memory));
  FARCALL_RETURN_IF_ERROR(WriteSetting(cgroup->path_ / "memory.oom.group", "1"));
  FARCALL_RETURN_IF_ERROR(WriteSetting(cgroup->path_ / "pids.max", Cat(max_processes)));
  return cgroup;
}

Cgroup::~Cgroup() {
  constexpr int kMostTries = 5000;
  WriteSetting(path_ / "cgroup.kill", "1").IgnoreError();  // Linux 5.14 brought it.
  for (int i = 0; i < kMostTries && rmdir(path_.c_str()) != 0 && errno == EBUSY; ++i) usleep(1000);
}

absl::Status Cgroup::SetMaxMemory(uint64_t bytes) const {
  return WriteSetting(path_ / "memory.max", Cat(bytes));
}

bool Cgroup::RanOutOfMemory() const {
  return NumberAfter("\noom ", ReadFile(path_ / "memory.events").value_or("")) > 0;
}

bool Cgroup::RanOutOfProcesses() const {
  return NumberAfter("max ", ReadFile(path_ / "pids.events").value_or("")) > 0;
}

}  // namespace farcall::server
