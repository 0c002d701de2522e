// Measures what a worker's processes hold, from /proc, and what a folder holds.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_RESOURCE_USAGE_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_RESOURCE_USAGE_H_

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace farcall::server {

// The number that follows the first `label` in a file of the kernel's, or else 0.
uint64_t NumberAfter(std::string_view label, const std::string& text);

// The machine's processes, by process group. The WorkerMonitor owns it, and calls it under a lock.
class ProcessTable {
 public:
  // Costs one read unless a process or thread has started lately.
  void Update();
  std::vector<pid_t> MembersOf(pid_t group) const;

 private:
  std::multimap<pid_t, pid_t> members_;
  std::string newest_pid_;
  bool settled_ = false;
};

// What some processes hold together.
struct ResourceUsage {
  // The file `uncounted` is left out of `nameless_bytes`.
  static ResourceUsage Of(std::span<const pid_t> processes, const struct stat& uncounted);

  uint64_t threads = 0;
  uint64_t private_bytes = 0;  // In memory or in swap.
  uint64_t shared_bytes = 0;   // The most that any one of them has mapped.
  // Of open files that have no name, on a disk or in memory.
  uint64_t nameless_bytes = 0;
};

// With more files than this, or deeper folders, measuring and removing would take too long.
inline constexpr int kMostSessionFiles = 100'000;
inline constexpr int kDeepestFolder = 64;

// What the files in `folder` take on disk, or UINT64_MAX past either of those two.
uint64_t BytesIn(const std::filesystem::path& folder);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_RESOURCE_USAGE_H_
