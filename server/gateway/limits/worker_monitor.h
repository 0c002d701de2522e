// Decides when the gateway measures what its workers hold, and limits what they hold together.
//
// It measures ten times a second while any worker is at work, on a thread of its own, so a call
// pays one store and one load. When all are at rest, that thread sleeps until a task is sent or a
// worker uses the CPU. During a benchmark the measurements fall between samples, on the benchmark's
// thread.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_WORKER_MONITOR_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_WORKER_MONITOR_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/gateway/limits/affinity_supervisor.h"
#include "server/gateway/limits/worker_limits.h"

namespace farcall::server {

// The Gateway owns it, and it must outlive every worker. After Start, any thread may call it.
class WorkerMonitor {
 public:
  // Call it before any child is started. `config` must outlive it.
  explicit WorkerMonitor(const Config& config);
  ~WorkerMonitor();

  absl::Status Start();

  bool has_cgroups() const { return !cgroup_parent_.empty(); }
  // What each worker gets as ipc::kAffinityFd.
  int affinity_socket() const { return affinity_->socket_for_workers(); }

  // For a worker that is about to start. See WorkerLimits::Create.
  absl::StatusOr<std::shared_ptr<WorkerLimits>> AddWorker(TensorMemory tensors,
                                                          const std::filesystem::path& folder);

  // Makes sure that a measurement is scheduled. Call it after WorkerLimits::OnWork.
  void Wake() {
    if (!scheduled_) Schedule();
  }
  // Measures now if that is due, and not again during a sample of ordinary length.
  void BeforeSample();

 private:
  void Run(const Fd& alarms);
  void Schedule();
  void SetTimer(Duration delay);
  // Returns whether to measure again.
  bool MeasureAll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(measuring_mutex_);

  const Config& config_;
  const std::filesystem::path cgroup_parent_;
  const Fd timer_;
  std::atomic<bool> scheduled_ = false;
  std::atomic<pid_t> thread_id_ = 0;
  const Fd stop_;
  std::unique_ptr<AffinitySupervisor> affinity_;

  absl::Mutex workers_mutex_;
  std::vector<std::weak_ptr<WorkerLimits>> workers_ ABSL_GUARDED_BY(workers_mutex_);

  absl::Mutex measuring_mutex_ ABSL_ACQUIRED_BEFORE(workers_mutex_);
  ProcessTable processes_ ABSL_GUARDED_BY(measuring_mutex_);
  Clock::time_point last_measured_ ABSL_GUARDED_BY(measuring_mutex_);

  std::thread thread_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_WORKER_MONITOR_H_
