// Lets a worker pin its own threads and children to CPUs, and nobody else's. server/ipc/affinity.h
// says how their calls get here.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_AFFINITY_SUPERVISOR_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_AFFINITY_SUPERVISOR_H_

#include <memory>
#include <thread>

#include "common/posix/file.h"

namespace farcall::server {

// The WorkerMonitor owns it. It answers on a thread of its own, which sleeps unless a worker
// starts, ends or pins a thread by its id.
class AffinitySupervisor {
 public:
  static absl::StatusOr<std::unique_ptr<AffinitySupervisor>> Start();
  ~AffinitySupervisor();

  // What each worker gets as ipc::kAffinityFd. Any thread may call this.
  int socket_for_workers() const { return workers_end_.get(); }

 private:
  AffinitySupervisor(Fd own_end, Fd workers_end, Pipe stop)
      : own_end_(std::move(own_end)),
        workers_end_(std::move(workers_end)),
        stop_(std::move(stop)) {}

  void Run() const;

  const Fd own_end_;
  const Fd workers_end_;
  Pipe stop_;
  std::thread thread_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_AFFINITY_SUPERVISOR_H_
