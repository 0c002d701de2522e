#include "common/pool/compactor.h"

#include <string>

namespace farcall::pool {
namespace {

constexpr std::chrono::seconds kLookInterval{3};
constexpr int64_t kLargestOwnEtcd = 16 << 20;
constexpr int64_t kDefaultEtcdQuota = int64_t{2} << 30;
// What Kubernetes keeps of its own etcd.
constexpr std::chrono::minutes kSharedHistory{5};

}  // namespace

std::optional<Duration> Compactor::HistoryToKeep(const etcd::Usage& usage, bool is_shared) {
  const int64_t quota = usage.quota_bytes() > 0 ? usage.quota_bytes() : kDefaultEtcdQuota;
  if (usage.bytes_in_use() < (is_shared ? quota / 2 : std::min(quota / 2, kLargestOwnEtcd))) {
    return std::nullopt;
  }
  return is_shared ? Duration(kSharedHistory) : Duration(kLookInterval);
}

absl::Status Compactor::Step(Clock::time_point now, const etcd::GiveUp& give_up) {
  if (now < next_look_) return absl::OkStatus();
  next_look_ = now + kLookInterval;
  FARCALL_ASSIGN_OR_RETURN(const etcd::Usage usage, cluster_.GetUsage(give_up));
  std::optional<Duration> kept = HistoryToKeep(usage, /*is_shared=*/false);
  if (kept && HasOthersKeys(give_up)) kept = HistoryToKeep(usage, /*is_shared=*/true);
  if (kept && mark_ != 0 && now < marked_at_ + *kept) return absl::OkStatus();
  const int64_t old_enough = std::exchange(mark_, usage.header().revision());
  marked_at_ = now;
  if (!kept || old_enough == 0) return absl::OkStatus();
  const absl::Status status = cluster_.Compact(old_enough, give_up);
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

bool Compactor::HasOthersKeys(const etcd::GiveUp& give_up) {
  const etcd::Keys ours = etcd::KeysUnder("farcall/");
  const std::string unbounded(1, '\0');
  for (const auto& [first, end] : {std::pair(unbounded, ours.first()), {ours.end(), unbounded}}) {
    etcd::Keys keys = etcd::OneKey(first);
    keys.set_end(end);
    keys.set_count_only(true);
    const absl::StatusOr<etcd::Listing> listing = cluster_.List(keys, give_up);
    if (!listing.ok() || listing->count() > 0) return true;
  }
  return false;
}

}  // namespace farcall::pool
