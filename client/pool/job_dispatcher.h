// Decides which job of a Pool::Map runs where. C++ and Python each bring their own threads.
//
// One thread calls AcquireDevice, and starts a thread for each device that it is given. That one
// runs jobs until Finish gives no more. A session serves job after job while nobody else wants its
// device, and goes back to the queue when somebody does.
#ifndef FARCALL_CLIENT_POOL_JOB_DISPATCHER_H_
#define FARCALL_CLIENT_POOL_JOB_DISPATCHER_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "client/pool/pool_client.h"
#include "common/posix/threads.h"

namespace farcall::client {

// The call of Map owns it, and any thread may call it. Jobs are numbered from zero.
class JobDispatcher {
 public:
  struct Start {
    PooledSession session;
    size_t job = 0;
  };

  JobDispatcher(std::shared_ptr<PoolClient> client, size_t count, PoolRequest request);

  // Waits for a further device, or gives nullopt once every job has finished. After a failure, no
  // more jobs start.
  absl::StatusOr<std::optional<Start>> AcquireDevice(const SessionOptions& options);

  // Gives the session's next job. With none, close the session. `failure` is what `job` threw: keep
  // it before this call, after which the job may be running again elsewhere.
  std::optional<size_t> Finish(size_t job, std::optional<ErrorKind> failure, Session& session);

  // No more jobs start.
  void Stop();

 private:
  struct Job {
    int losses = 0;
    bool inherited_session = false;
    Labels device;  // While it runs.
  };

  size_t Begin(Labels device, bool inherited_session) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<PoolClient> client_;
  const PoolRequest request_;
  absl::Mutex mutex_;
  ConditionVariable changed_;
  std::vector<Job> jobs_ ABSL_GUARDED_BY(mutex_);
  std::deque<size_t> pending_ ABSL_GUARDED_BY(mutex_);
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t finishes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<pool::Ticket> rivals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_POOL_JOB_DISPATCHER_H_
