// Keeps the history of a busy pool from filling etcd, which then refuses all writes.
//
// A compaction discards the history of every key, and other programs may count on theirs. So an
// etcd that has nothing but Farcall's keys is kept small, and any other is left to its owner until
// it is half full.
#ifndef FARCALL_COMMON_POOL_COMPACTOR_H_
#define FARCALL_COMMON_POOL_COMPACTOR_H_

#include <cstdint>
#include <optional>

#include "common/pool/etcd.h"

namespace farcall::pool {

// Each pooled server owns one, and calls it from one thread. They need not agree, because a second
// compaction of the same revisions does nothing.
class Compactor {
 public:
  // `cluster` must outlive it.
  explicit Compactor(etcd::Cluster& cluster) : cluster_(cluster) {}

  // Call it every second or so. It asks etcd only now and then.
  absl::Status Step(Clock::time_point now, const etcd::GiveUp& give_up);

  // How much recent history must stay, or nullopt if there is no need to compact.
  static std::optional<Duration> HistoryToKeep(const etcd::Usage& usage, bool is_shared);

 private:
  // It is also true if this user may not look outside its pool.
  bool HasOthersKeys(const etcd::GiveUp& give_up);

  etcd::Cluster& cluster_;
  Clock::time_point next_look_;
  // A revision that was current at `marked_at_`, or 0.
  int64_t mark_ = 0;
  Clock::time_point marked_at_;
};

}  // namespace farcall::pool

#endif  // FARCALL_COMMON_POOL_COMPACTOR_H_
