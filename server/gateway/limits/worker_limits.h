// Holds one worker, and all that it starts, to the limits on memory, processes and disk.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_WORKER_LIMITS_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_WORKER_LIMITS_H_

#include <atomic>
#include <csignal>
#include <ctime>
#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "common/posix/file.h"
#include "common/posix/process.h"
#include "server/gateway/base/config.h"
#include "server/gateway/limits/cgroup.h"
#include "server/gateway/limits/resource_usage.h"

namespace farcall::server {

// What the limits must know of a worker's tensors, which count toward --max-memory instead.
struct TensorMemory {
  const Fd& file;
  const std::atomic<uint64_t>& reach;  // No tensor has ever lain past this offset in the file.
};

// A WorkerProcess owns it, and calls it from the session's thread. The WorkerMonitor shares it for
// the time of a measurement, and calls the last three methods from any thread.
class WorkerLimits {
 public:
  struct Memory {
    uint64_t tensors = 0;
    uint64_t other = 0;
  };

  // `config` and what `tensors` refers to must last until Release. It fails if `folder` is already
  // over its limit.
  static absl::StatusOr<std::shared_ptr<WorkerLimits>> Create(
      const Config& config, const std::filesystem::path& cgroup_parent, TensorMemory tensors,
      const std::filesystem::path& folder);

  // The folder of the cgroup that the worker must join. It is empty if the server has no cgroups.
  std::filesystem::path cgroup() const { return cgroup_ == nullptr ? "" : cgroup_->path(); }

  // Starts to hold `worker` to the limits. It must last until Release.
  absl::Status Adopt(const Process& worker);
  // Kills the worker's process group. Call it before the worker's Process is destroyed.
  void Release();

  // Call OnWork before sending the worker anything, and OnIdle when it has answered every task.
  void OnWork();
  void OnIdle() { busy_.store(false, std::memory_order_relaxed); }

  // Which limit the worker died for, as the end of a sentence. Empty if it was none.
  std::string CauseOf(const Exit& exit);

  // Kills the group if it is over a limit. Returns whether to measure again soon. If not, `alarm`
  // is raised once the worker uses the CPU, without which it can take nothing.
  bool Measure(const ProcessTable& processes, sigevent alarm);
  // What the worker held at the last measurement, and what its tensors hold now.
  Memory memory();
  // Kills the group, as the largest of workers that together hold too much.
  void StopForTotalMemory();

 private:
  WorkerLimits(const Config& config, TensorMemory tensors, std::filesystem::path folder)
      : config_(config), tensors_(tensors), folder_(std::move(folder)) {}

  std::string FindBreach(std::span<const pid_t> members) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Stop(std::string breach) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CancelAlarm() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Config& config_;
  const TensorMemory tensors_;
  const std::filesystem::path folder_;
  std::atomic<bool> busy_ = false;
  uint64_t allowed_for_tensors_ = 0;  // In the cgroup.

  absl::Mutex mutex_;
  // Only the session's thread changes it, under the mutex, so that thread reads it without.
  std::unique_ptr<Cgroup> cgroup_;
  const Process* worker_ ABSL_GUARDED_BY(mutex_) = nullptr;
  clockid_t cpu_clock_ ABSL_GUARDED_BY(mutex_) = 0;
  timespec cpu_time_ ABSL_GUARDED_BY(mutex_) = {};
  std::optional<timer_t> cpu_alarm_ ABSL_GUARDED_BY(mutex_);
  bool had_children_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point next_walk_ ABSL_GUARDED_BY(mutex_);
  uint64_t folder_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t other_memory_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string breach_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_WORKER_LIMITS_H_
