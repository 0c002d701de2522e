// Keeps one executor ready, so that a new session need not wait for a worker to start.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_SPARE_EXECUTOR_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_SPARE_EXECUTOR_H_

#include <functional>
#include <memory>
#include <thread>

#include "common/posix/threads.h"
#include "server/gateway/executor/background_hooks.h"
#include "server/gateway/executor/executor.h"

namespace farcall::server {

// The Gateway owns it, and any thread may call it. It has a thread of its own, which starts the
// spare workers and must outlive them.
class SpareExecutor {
 public:
  using Factory = std::function<absl::StatusOr<std::unique_ptr<Executor>>()>;

  // `make` is called from any thread. `scheduler` must outlive this object.
  static absl::StatusOr<std::unique_ptr<SpareExecutor>> Create(Factory make,
                                                               DeviceScheduler& scheduler);
  ~SpareExecutor();

  // Gives the spare, or a new executor if no spare is fit for use, and has another spare made.
  absl::StatusOr<std::unique_ptr<Executor>> Take();
  // From now on, a spare that is taken is not replaced.
  void MakeNoMore();

  // Whether a session could get a worker, which it finds out by seeing a spare one start. During a
  // benchmark, and if that takes seconds, it gives the last answer again.
  bool CheckHealth();

 private:
  SpareExecutor(Factory make, DeviceScheduler& scheduler)
      : make_(std::move(make)), scheduler_(scheduler), hooks_(scheduler) {}

  void Run();
  absl::Status Prepare(std::unique_ptr<Executor>& spare, bool await_worker);

  const Factory make_;
  DeviceScheduler& scheduler_;
  BackgroundHooks hooks_;

  absl::Mutex mutex_;
  ConditionVariable changed_;
  std::unique_ptr<Executor> spare_ ABSL_GUARDED_BY(mutex_);
  bool spare_wanted_ ABSL_GUARDED_BY(mutex_) = false;
  bool replaces_ ABSL_GUARDED_BY(mutex_) = true;
  uint64_t checks_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t checks_done_ ABSL_GUARDED_BY(mutex_) = 0;
  bool healthy_ ABSL_GUARDED_BY(mutex_) = true;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_SPARE_EXECUTOR_H_
