// A client of an etcd cluster. It has no thread: all its work is done by the caller's.
#ifndef FARCALL_COMMON_POOL_ETCD_H_
#define FARCALL_COMMON_POOL_ETCD_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "common/pool/access.h"
#include "common/pool/etcd.pb.h"
#include "common/pool/stream.h"

namespace farcall::etcd {

// How long the keys of a process that has died remain, and how often a living one renews them.
inline constexpr std::chrono::seconds kLeaseTime{5};
inline constexpr std::chrono::seconds kRenewal{1};
// A waiting call asks this often whether to give up.
inline constexpr std::chrono::milliseconds kSlice{20};

// True fails the call with kCancelled.
using GiveUp = std::function<bool()>;

Keys OneKey(const std::string& key);
Keys KeysUnder(const std::string& folder);  // It must end in '/'.
// These add to a transaction.
void RequireRevision(Transaction& transaction, const std::string& key, int64_t modified);
void Put(Transaction& transaction, const std::string& key, const std::string& value, int64_t lease);
void Erase(Transaction& transaction, const std::string& key);

class Watch;

// Each call tries the members in turn, from the one that answered last. So a change may be applied
// twice, or be applied though the call fails. A failure is kUnavailable if trying again may help,
// kNotFound for a lease that has expired or a revision that has been compacted, and else kRefused.
//
// A client's Pool or a server's PoolMembership owns it, and any thread may call it.
class Cluster {
 public:
  explicit Cluster(Access access) : access_(std::move(access)) {}

  absl::StatusOr<Listing> List(const Keys& keys, const GiveUp& give_up);
  absl::StatusOr<Outcome> Commit(const Transaction& transaction, const GiveUp& give_up);
  // It reports every change that comes after it has returned, and must not outlive the Cluster.
  absl::StatusOr<Watch> Subscribe(const Keys& keys, const GiveUp& give_up);

  absl::StatusOr<int64_t> Grant(const GiveUp& give_up);
  absl::Status Renew(int64_t lease, const GiveUp& give_up);
  // Erases the lease's keys. It does not try for long, because they expire in any case.
  void Revoke(int64_t lease);

  absl::StatusOr<Usage> GetUsage(const GiveUp& give_up);
  // Discards the history before `revision`, for every key of every user of the cluster.
  absl::Status Compact(int64_t revision, const GiveUp& give_up);

  // Whether a member has ever answered. If none has, the endpoints are likely to be wrong.
  bool was_reached() const { return was_reached_; }

 private:
  friend class Watch;
  using Message = google::protobuf::MessageLite;

  struct Member {
    size_t index = 0;
    std::unique_ptr<Channel> channel;
    std::string token;
  };

  // Gives the stream, from which the first reply has been read.
  absl::StatusOr<Watch> Call(const char* method, const Message& request, Message& reply,
                             const GiveUp& give_up);
  absl::StatusOr<std::shared_ptr<const Member>> Dial(size_t index, const GiveUp& give_up);
  std::shared_ptr<const Member> current() const;

  const Access access_;
  std::atomic<bool> was_reached_ = false;
  std::atomic<size_t> first_ = 0;  // The member to dial next.
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Member> current_ ABSL_GUARDED_BY(mutex_);
};

// A stream of changes to some keys. Whoever subscribed owns it, and calls it from one thread.
class Watch {
 public:
  // Waits up to kSlice. After a failure, changes may have been missed: subscribe and list again.
  absl::StatusOr<Changes> Next();

 private:
  friend class Cluster;

  const Cluster* cluster_ = nullptr;
  std::shared_ptr<const Cluster::Member> member_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace farcall::etcd

#endif  // FARCALL_COMMON_POOL_ETCD_H_
