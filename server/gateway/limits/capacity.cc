#include "server/gateway/limits/capacity.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// The least number in `file`, in the cgroup `name` and in those above it. A container may have its
// own cgroup mounted as `root` though `name` is the host's, so a folder that is missing is skipped.
uint64_t LeastUpFrom(const fs::path& root, const fs::path& name, const char* file) {
  uint64_t least = UINT64_MAX;
  for (fs::path next = name.relative_path();; next = next.parent_path()) {
    if (uint64_t value = 0; absl::SimpleAtoi(ReadFile(root / next / file).value_or(""), &value)) {
      least = std::min(least, value);
    }
    if (next.empty()) return least;
  }
}

}  // namespace

Capacity Capacity::OfThisProcess() {
  const fs::path root = "/sys/fs/cgroup";
  uint64_t memory = UINT64_MAX;
  uint64_t processes = UINT64_MAX;
  const std::string cgroups = ReadFile("/proc/self/cgroup").value_or("");
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n')) {
    // NUMBER:CONTROLLERS:NAME, with no controllers for version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::string& name = fields[2];
    if (fields[1].empty()) {
      memory = std::min(
          {memory, LeastUpFrom(root, name, "memory.max"), LeastUpFrom(root, name, "memory.high")});
      processes = std::min(processes, LeastUpFrom(root, name, "pids.max"));
    } else if (fields[1] == "memory") {
      memory = std::min(memory, LeastUpFrom(root / "memory", name, "memory.limit_in_bytes"));
    } else if (fields[1] == "pids") {
      processes = std::min(processes, LeastUpFrom(root / "pids", name, "pids.max"));
    }
  }
  const uint64_t ram = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return {std::min(ram, memory), memory < ram, processes};
}

}  // namespace farcall::server
