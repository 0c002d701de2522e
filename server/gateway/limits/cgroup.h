// Limits that Linux itself holds, where a cgroup v2 has been delegated to the server.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_CGROUP_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_CGROUP_H_

#include <cstdint>
#include <filesystem>
#include <memory>

#include "common/value/status.h"

namespace farcall::server {

// The cgroup of one worker. Its WorkerLimits owns it, and any thread may call it. Destroying it
// kills all that is in it, and removes it.
class Cgroup {
 public:
  // Readies this process's own cgroup to be the parent of workers', and gives its folder. That is
  // empty unless it is delegated, holds nothing else, and has the memory and pids controllers.
  static std::filesystem::path TakeOverOwn();

  static absl::StatusOr<std::unique_ptr<Cgroup>> Create(const std::filesystem::path& parent,
                                                        uint64_t max_memory,
                                                        uint64_t max_processes);
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  const std::filesystem::path& path() const { return path_; }
  absl::Status SetMaxMemory(uint64_t bytes) const;
  bool RanOutOfMemory() const;
  bool RanOutOfProcesses() const;

 private:
  explicit Cgroup(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path path_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_CGROUP_H_
