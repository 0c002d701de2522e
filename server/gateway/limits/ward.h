// Holds one worker, and all that it starts, to the limits on memory, processes and disk.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_WARD_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_WARD_H_

#include <atomic>
#include <csignal>
#include <ctime>
#include <memory>
#include <mutex>
#include <optional>

#include "common/posix/file.h"
#include "common/posix/process.h"
#include "server/gateway/arena.h"
#include "server/gateway/config.h"
#include "server/gateway/limits/cgroup.h"
#include "server/gateway/limits/footprint.h"

namespace farcall::server {

// The session's thread has it from Create to Release. The Watch calls Look from any thread.
class Ward {
 public:
  // `config` and `arena` must last until Release. It fails if `folder` is already over its limit.
  static absl::StatusOr<std::shared_ptr<Ward>> Create(const Config& config,
                                                      const std::filesystem::path& cgroup_parent,
                                                      const Arena& arena,
                                                      const std::filesystem::path& folder);

  // For the worker to join. It may be empty.
  std::filesystem::path cgroup() const { return cgroup_ == nullptr ? "" : cgroup_->path(); }

  // `worker` must last until Release.
  absl::Status Adopt(const Process& worker);
  // Kills the group.
  void Release();

  // Before each task and grant, and when the worker has no more tasks.
  void OnWork();
  void OnIdle() { busy_.store(false, std::memory_order_relaxed); }

  // Which limit the worker died for, as the end of a sentence. Empty if it was none.
  std::string CauseOf(const Exit& exit);

  // Kills the group if it is over a limit. Returns whether to look again soon. If not, `alarm` is
  // raised once the worker uses the CPU, without which it can take nothing.
  bool Look(const Census& census, sigevent alarm);

 private:
  Ward(const Config& config, const Arena& arena, std::filesystem::path folder)
      : config_(config), arena_(arena), folder_(std::move(folder)) {}

  // These need the mutex.
  std::string FindBreach(std::span<const pid_t> members);
  void CancelAlarm();

  const Config& config_;
  const Arena& arena_;
  const std::filesystem::path folder_;
  std::atomic<bool> busy_ = false;
  uint64_t allowed_for_tensors_ = 0;  // In the cgroup.

  std::mutex mutex_;
  std::unique_ptr<Cgroup> cgroup_;
  const Process* worker_ = nullptr;
  clockid_t cpu_clock_ = 0;
  timespec cpu_time_ = {};
  std::optional<timer_t> cpu_alarm_;
  bool had_children_ = false;
  Clock::time_point next_walk_;
  uint64_t folder_bytes_ = 0;
  std::string breach_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_WARD_H_
