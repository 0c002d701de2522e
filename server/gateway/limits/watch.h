// Decides when the gateway looks at what its workers hold.
//
// It looks ten times a second while any worker is at work, on a thread of its own, so a call pays
// one store and one load. When all are at rest, that thread sleeps until a task is sent or a worker
// uses the CPU. During a benchmark the looks fall between samples, on the benchmark's thread.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_WATCH_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_WATCH_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/gateway/limits/ward.h"

namespace farcall::server {

// It is thread-safe.
class Watch {
 public:
  // Call it before any child is started. `config` must outlive it.
  explicit Watch(const Config& config);
  ~Watch();

  bool has_cgroups() const { return !cgroup_parent_.empty(); }

  // For a worker that is about to start. See Ward::Create.
  absl::StatusOr<std::shared_ptr<Ward>> Admit(const Arena& arena,
                                              const std::filesystem::path& folder);

  // Comes after Ward::OnWork.
  void Rouse() {
    if (!scheduled_) Schedule();
  }
  // Looks now if that is due, and not again during a sample of ordinary length.
  void BeforeSample();

 private:
  void Run();
  void Schedule();
  void SetTimer(Duration delay);
  bool LookAtAll();

  const Config& config_;
  const std::filesystem::path cgroup_parent_;
  const Fd timer_;
  std::atomic<bool> scheduled_ = false;
  std::atomic<pid_t> thread_id_ = 0;
  const Fd stop_;

  std::mutex wards_mutex_;
  std::vector<std::weak_ptr<Ward>> wards_;

  std::mutex look_mutex_;
  Census census_;
  Clock::time_point last_look_;

  std::thread thread_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_WATCH_H_
