#include "server/gateway/limits/resource_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>

#include "absl/functional/function_ref.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

constexpr uint64_t kKibibyte = 1024;

// Until `use` returns false. It gets the folder's descriptor, and a name in it. A worker can change
// the folder meanwhile, so this follows no link, and takes whatever has gone as empty.
void ForEachName(int parent, const char* folder, absl::FunctionRef<bool(int, const char*)> use) {
  const int descriptor = openat(parent, folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  DIR* listing = descriptor < 0 ? nullptr : fdopendir(descriptor);
  if (listing == nullptr) {
    if (descriptor >= 0) close(descriptor);
    return;
  }
  while (const dirent* entry = readdir(listing)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && !use(descriptor, entry->d_name)) break;
  }
  closedir(listing);
}

// Less its last block, so that uploads which fit their limit by size also fit it by this.
uint64_t Allocated(const struct stat& file) {
  return std::max<int64_t>(file.st_blocks * S_BLKSIZE - file.st_blksize, 0);
}

// The main thread has no memory to tell of once it has ended, though the others go on.
std::string StatusOf(const std::string& process) {
  const auto tells = [](const std::string& text) { return text.find("\nRssAnon:") != text.npos; };
  std::string status = ReadFile(process + "/status").value_or("");
  if (tells(status)) return status;
  ForEachName(AT_FDCWD, (process + "/task").c_str(), [&](int, const char* thread) {
    status = ReadFile(Cat(process, "/task/", thread, "/status")).value_or("");
    return !tells(status);
  });
  return status;
}

// The memory that files take in a root of the process's own. See worker/sandbox/namespaces.h.
uint64_t BytesInOwnRoot(const std::string& process, std::set<std::pair<dev_t, ino_t>>& seen) {
  const std::string root = process + "/root";
  struct stat about = {};
  struct statfs system = {};
  if (stat(root.c_str(), &about) != 0 || !seen.emplace(about.st_dev, about.st_ino).second ||
      statfs(root.c_str(), &system) != 0 || system.f_type != TMPFS_MAGIC) {
    return 0;
  }
  return (system.f_blocks - system.f_bfree) * static_cast<uint64_t>(system.f_bsize);
}

// Lets the gateway into a folder that a program has closed with chmod, for as long as it lives.
class Unlocked {
 public:
  Unlocked(int parent, const char* name) {
    constexpr mode_t kToList = S_IRUSR | S_IXUSR;
    if (faccessat(parent, name, R_OK | X_OK, 0) == 0) return;
    Fd folder(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (fstat(folder.get(), &before_) != 0 || (before_.st_mode & kToList) == kToList) return;
    folder_ = std::move(folder);
    SetMode(before_.st_mode | kToList);
  }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() {
    if (folder_.valid()) SetMode(before_.st_mode);
  }

 private:
  void SetMode(mode_t mode) { chmod(Cat("/proc/self/fd/", folder_.get()).c_str(), mode); }

  Fd folder_;
  struct stat before_ = {};
};

// False past the limits on files and depth.
bool AddFolder(int parent, const char* folder, int depth, int& files, uint64_t& bytes) {
  bool within = depth <= kDeepestFolder;
  const Unlocked unlocked(parent, folder);
  ForEachName(parent, folder, [&](int here, const char* name) {
    struct stat about = {};
    if (fstatat(here, name, &about, AT_SYMLINK_NOFOLLOW) != 0) return true;
    bytes += Allocated(about);
    within = within && ++files <= kMostSessionFiles &&
             (!S_ISDIR(about.st_mode) || AddFolder(here, name, depth + 1, files, bytes));
    return within;
  });
  return within;
}

}  // namespace

uint64_t NumberAfter(std::string_view label, const std::string& text) {
  const size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::strtoull(&text[at + label.size()], nullptr, 10);
}

void ProcessTable::Update() {
  std::string newest = ReadFile("/proc/loadavg").value_or("");
  newest.erase(0, newest.rfind(' '));
  // A process has its id a moment before /proc lists it, so each change is worth two counts.
  const bool same = !newest.empty() && newest == newest_pid_;
  if (std::exchange(settled_, same) && same) return;
  newest_pid_ = std::move(newest);
  members_.clear();
  ForEachName(AT_FDCWD, "/proc", [this](int, const char* name) {
    if (const pid_t pid = std::atoi(name); pid > 0) members_.emplace(getpgid(pid), pid);
    return true;
  });
}

std::vector<pid_t> ProcessTable::MembersOf(pid_t group) const {
  std::vector<pid_t> members;
  for (auto [next, end] = members_.equal_range(group); next != end; ++next) {
    if (getpgid(next->second) == group) members.push_back(next->second);
  }
  return members;
}

ResourceUsage ResourceUsage::Of(std::span<const pid_t> processes, const struct stat& uncounted) {
  ResourceUsage total;
  std::set<std::pair<dev_t, ino_t>> seen = {{uncounted.st_dev, uncounted.st_ino}};
  if (struct stat root = {}; stat("/", &root) == 0) seen.emplace(root.st_dev, root.st_ino);
  for (const pid_t pid : processes) {
    const std::string process = Cat("/proc/", pid);
    const std::string status = StatusOf(process);
    total.threads += NumberAfter("\nThreads:", status);
    for (const char* label : {"\nRssAnon:", "\nVmSwap:", "\nVmPTE:"}) {
      total.private_bytes += NumberAfter(label, status) * kKibibyte;
    }
    total.private_bytes += BytesInOwnRoot(process, seen);
    total.shared_bytes =
        std::max(total.shared_bytes, NumberAfter("\nRssShmem:", status) * kKibibyte);
    ForEachName(AT_FDCWD, (process + "/fd").c_str(), [&](int descriptors, const char* number) {
      struct stat about = {};
      if (fstatat(descriptors, number, &about, 0) == 0 && S_ISREG(about.st_mode) &&
          about.st_nlink == 0 && seen.emplace(about.st_dev, about.st_ino).second) {
        total.nameless_bytes += Allocated(about);
      }
      return true;
    });
  }
  return total;
}

uint64_t BytesIn(const std::filesystem::path& folder) {
  int files = 0;
  uint64_t bytes = 0;
  return AddFolder(AT_FDCWD, folder.c_str(), 0, files, bytes) ? bytes : UINT64_MAX;
}

}  // namespace farcall::server
