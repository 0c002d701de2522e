// What the requests of one Pool share: etcd, and which devices have lately turned them away.
#ifndef FARCALL_CLIENT_POOL_POOL_CLIENT_H_
#define FARCALL_CLIENT_POOL_POOL_CLIENT_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/synchronization/mutex.h"
#include "client/pool/view.h"
#include "common/pool/etcd.h"
#include "farcall/pool.h"

namespace farcall::client {

// A Pool and its JobDispatchers share it, and any thread may call it.
class PoolClient {
 public:
  static absl::StatusOr<std::shared_ptr<PoolClient>> Open(const std::string& name,
                                                          const PoolOptions& options);

  const std::string& name() const { return name_; }
  const pool::Folders& folders() const { return folders_; }
  etcd::Cluster& cluster() { return cluster_; }

  // Whether a request can be made at all, before it takes a place in the queue.
  absl::Status Check(const PoolRequest& request, const SessionOptions& options) const;
  absl::StatusOr<PoolStatus> Status(const etcd::GiveUp& give_up);

  // A device that was held is avoided until its record changes, and one that could not be reached
  // until it registers again. Either is tried after a time, which doubles while it fails.
  void NoteAttempt(const std::string& address, const PoolView::Device& device,
                   const absl::Status& outcome);
  // The addresses of the devices to avoid for now, each with the error of the last attempt on it.
  std::map<std::string, absl::Status> Avoided(const PoolView& view);

 private:
  struct FailedAttempt {
    absl::Status why;
    int64_t modified = 0;
    int64_t lease = 0;
    Duration pause{0};
    Clock::time_point until;
  };

  PoolClient(std::string name, pool::Folders folders, etcd::Access access, bool insecure);
  absl::Status CheckProcess() const;

  const std::string name_;
  const pool::Folders folders_;
  const bool insecure_;
  const pid_t process_;
  etcd::Cluster cluster_;
  absl::Mutex mutex_;
  std::map<std::string, FailedAttempt> failures_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_POOL_POOL_CLIENT_H_
