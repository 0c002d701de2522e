#include "server/gateway/main/pool_membership.h"

#include <atomic>
#include <ctime>
#include <optional>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/credentials/x509.h"
#include "common/pool/compactor.h"
#include "common/pool/etcd.h"
#include "common/pool/records.h"
#include "common/posix/threads.h"
#include "server/gateway/base/log.h"
#include "server/gateway/session/gateway.h"

namespace farcall::server {
namespace {

// After etcd has failed, and between two orders to a session to stop.
constexpr std::chrono::milliseconds kPoolRetry{200};
// A client does not renew its lease while it connects, so no claim of a client's lasts this long.
constexpr Duration kLongestClaim = 2 * etcd::kLeaseTime;

absl::StatusOr<std::string> AddressToAdvertise(const std::string& flag, wire::Address address,
                                               const std::optional<credentials::KeyPair>& own) {
  if (!flag.empty()) {
    FARCALL_ASSIGN_OR_RETURN(address, wire::Address::Parse(flag));
  } else if (address.host == "0.0.0.0" || address.host == "::") {
    address.host = pool::HostName();
  }
  if (!pool::IsDeviceAddress(address.ToString())) {
    return BadArgument("a pool's clients cannot connect to ", address.ToString(),
                       "; give --advertise HOST:PORT");
  }
  if (own && !credentials::NamesHost(credentials::ParseCertificates(own->certificates).front(),
                                     address.host)) {
    return BadArgument("the server's certificate does not name ", address.host, ", so the pool's ",
                       "clients would refuse it; give --advertise HOST:PORT with a host that it ",
                       "names, or add this one with farcall keygen --host");
  }
  return address.ToString();
}

// Two boxes with one CPU and different GPUs must not pass for the same.
absl::StatusOr<std::string> ModelOf(Gateway& gateway) {
  const absl::StatusOr<v1::DeviceList> list = gateway.ListDevices();
  FARCALL_RETURN_IF_ERROR(
      WithContext(list.status(), "cannot name this model of device, so give --label model=NAME"));
  const auto name = [](std::string* out, const v1::DeviceInfo& device) { *out += device.name(); };
  return pool::ToPrintable(absl::StrJoin(list->devices(), " + ", name));
}

// It has two threads, so that the holding limit does not wait for etcd.
class EtcdPoolMembership final : public PoolMembership {
 public:
  EtcdPoolMembership(PoolFlags flags, etcd::Access access, pool::Folders folders,
                     pool::Labels labels, SessionRegistry& sessions)
      : flags_(std::move(flags)),
        folders_(std::move(folders)),
        sessions_(sessions),
        cluster_(std::move(access)),
        device_{std::move(labels)} {
    sessions_.MakeExclusive([this](const Caller* holder) { OnHolder(holder); });
  }

  ~EtcdPoolMembership() override {
    Leave();
    {
      const absl::MutexLock lock(&mutex_);
      ending_ = true;
      changed_.NotifyAll();
    }
    if (timer_.joinable()) timer_.join();
  }

  absl::Status Join(const wire::Address& listening,
                    const std::optional<credentials::KeyPair>& own) override {
    FARCALL_ASSIGN_OR_RETURN(address_, AddressToAdvertise(flags_.advertise, listening, own));
    FARCALL_ASSIGN_OR_RETURN(timer_, StartThread([this] { EnforceLimit(); }));
    absl::Status status = Publish();
    if (KindOf(status) == ErrorKind::kRefused) return status;
    FARCALL_ASSIGN_OR_RETURN(registrar_, StartThread([this, status] { StayRegistered(status); }));
    return absl::OkStatus();
  }

  void Leave() override {
    {
      const absl::MutexLock lock(&mutex_);
      leaving_ = true;
      changed_.NotifyAll();
    }
    if (registrar_.joinable()) registrar_.join();
    if (lease_ != 0) cluster_.Revoke(std::exchange(lease_, 0));
  }

 private:
  // The session registry's lock is held, so it comes before ours.
  void OnHolder(const Caller* holder) {
    const absl::MutexLock lock(&mutex_);
    device_.holder =
        holder == nullptr ? "" : pool::ToPrintable(Cat(holder->name, " ", holder->address));
    device_.held_since = std::time(nullptr);
    hold_end_.reset();
    if (holder != nullptr) hold_end_ = Clock::now() + flags_.max_hold_time;
    has_news_ = true;
    changed_.NotifyAll();
  }

  bool IsOverdue() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return hold_end_ && Clock::now() >= *hold_end_;
  }

  // Waits until the holder is overdue and `earliest` has passed. False means that the server ends.
  bool AwaitOverdue(Clock::time_point earliest) {
    const absl::MutexLock lock(&mutex_);
    while (!ending_ && !(IsOverdue() && Clock::now() >= earliest)) {
      changed_.WaitUntil(
          mutex_, std::max(hold_end_.value_or(Clock::now() + std::chrono::hours(1)), earliest));
    }
    return !ending_;
  }

  void EnforceLimit() {
    for (Clock::time_point earliest; AwaitOverdue(earliest); earliest = Clock::now() + kPoolRetry) {
      sessions_.StopUnless([&](const Caller&) {
        const absl::MutexLock lock(&mutex_);  // The session may be the next holder's by now.
        if (!IsOverdue()) return absl::OkStatus();
        return Failure(
            ErrorKind::kOverQuota, "the server ended the session, which had held it for ",
            absl::FormatDuration(absl::FromChrono(flags_.max_hold_time)), " (--max-hold-time)");
      });
    }
  }

  // Returns whether the record has changed. That ends the wait early only if `eager` is set.
  bool AwaitNews(Clock::time_point deadline, bool eager) {
    const absl::MutexLock lock(&mutex_);
    while (!leaving_ && !(has_news_ && eager) && changed_.WaitUntil(mutex_, deadline)) {
    }
    return has_news_;
  }

  void StayRegistered(absl::Status status) {
    Report(status);
    for (Clock::time_point renewal = Clock::now() + etcd::kRenewal;;) {
      const bool was_registered = status.ok();
      const bool has_news =
          AwaitNews(was_registered ? renewal : Clock::now() + kPoolRetry, was_registered);
      if (leaving_) return;
      status = absl::OkStatus();
      if (lease_ != 0 && Clock::now() >= renewal) {
        status = Renew();
        if (status.ok()) renewal = Clock::now() + etcd::kRenewal;
      }
      if (status.ok() && (has_news || !was_registered)) status = Publish();
      if (absl::IsNotFound(status)) lease_ = 0;
      if (status.ok() != was_registered && !leaving_) Report(status);
      if (status.ok()) CompactIfDue();
    }
  }

  void CompactIfDue() {
    const absl::Status status = compactor_.Step(Clock::now(), give_up_);
    if (KindOf(status) != ErrorKind::kRefused || std::exchange(told_of_compaction_, true)) return;
    Log(Level::kWarning, "cannot_compact",
        {{"message", Cat(status.message(), "; start etcd with --auto-compaction-retention=1h")}});
  }

  void Report(const absl::Status& status) const {
    Log(status.ok() ? Level::kInfo : Level::kWarning, status.ok() ? "registered" : "unregistered",
        {{"pool", flags_.name}, {"address", address_}, {"message", Cat(status.message())}});
  }

  // It also puts right a record that someone erased, or that a write which timed out overtook.
  absl::Status Renew() {
    FARCALL_RETURN_IF_ERROR(cluster_.Renew(lease_, give_up_));
    FARCALL_ASSIGN_OR_RETURN(const etcd::Listing listing,
                             cluster_.List(etcd::OneKey(folders_.devices + address_), give_up_));
    for (const etcd::Entry& entry : listing.entries()) {
      if (entry.lease() == lease_ && entry.value() == published_) return EraseStaleClaim();
      if (entry.lease() == lease_) continue;
      return Failure(ErrorKind::kUnavailable, "another server advertises the same address");
    }
    return Publish();
  }

  // Whatever wrote it, such a claim would keep every client away.
  absl::Status EraseStaleClaim() {
    FARCALL_ASSIGN_OR_RETURN(const etcd::Listing listing,
                             cluster_.List(etcd::OneKey(folders_.claims + address_), give_up_));
    if (listing.entries().empty()) return absl::OkStatus();
    const etcd::Entry& claim = listing.entries(0);
    if (std::exchange(claim_revision_, claim.modified()) != claim.modified())
      claim_seen_ = Clock::now();
    if (claim.lease() != 0 && Clock::now() < claim_seen_ + kLongestClaim) return absl::OkStatus();
    etcd::Transaction transaction;
    etcd::RequireRevision(transaction, claim.key(), claim.modified());
    etcd::Erase(transaction, claim.key());
    return cluster_.Commit(transaction, give_up_).status();
  }

  // The claim has done its work once the record says what came of it.
  absl::Status Publish() {
    if (lease_ == 0) {
      FARCALL_ASSIGN_OR_RETURN(lease_, cluster_.Grant(give_up_));
    }
    {
      const absl::MutexLock lock(&mutex_);
      has_news_ = false;
      published_ = device_.ToJson();
    }
    etcd::Transaction transaction;
    etcd::Put(transaction, folders_.devices + address_, published_, lease_);
    etcd::Erase(transaction, folders_.claims + address_);
    return cluster_.Commit(transaction, give_up_).status();
  }

  const PoolFlags flags_;
  const pool::Folders folders_;
  SessionRegistry& sessions_;
  std::atomic<bool> leaving_ = false;

  // The registrar's own, while it runs.
  etcd::Cluster cluster_;
  const etcd::GiveUp give_up_ = [this] { return leaving_.load(); };
  std::string address_;
  std::string published_;
  int64_t lease_ = 0;
  int64_t claim_revision_ = 0;  // Of the last claim on this device, first seen at `claim_seen_`.
  Clock::time_point claim_seen_;
  pool::Compactor compactor_{cluster_};
  bool told_of_compaction_ = false;

  absl::Mutex mutex_;
  ConditionVariable changed_;
  pool::Device device_ ABSL_GUARDED_BY(mutex_);
  std::optional<Clock::time_point> hold_end_ ABSL_GUARDED_BY(mutex_);
  bool has_news_ ABSL_GUARDED_BY(mutex_) = false;
  bool ending_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread registrar_;
  std::thread timer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PoolMembership>> PoolMembership::Create(const PoolFlags& flags,
                                                                       Gateway& gateway) {
  FARCALL_ASSIGN_OR_RETURN(etcd::Access access,
                           etcd::Access::Read(flags.etcd, flags.etcd_credentials));
  FARCALL_ASSIGN_OR_RETURN(pool::Folders folders, pool::Folders::Of(flags.name));
  FARCALL_ASSIGN_OR_RETURN(pool::Labels labels, pool::ParseLabels(flags.labels));
  if (!labels.emplace(pool::kAddressLabel, "").second) {
    return BadArgument("--label: the key '", pool::kAddressLabel, "' is set by --advertise");
  }
  const std::string& triple = gateway.info().target().triple();
  labels.emplace(pool::kArchLabel, triple.substr(0, triple.find('-')));
  if (!labels.contains(pool::kModelLabel)) {
    FARCALL_ASSIGN_OR_RETURN(labels[pool::kModelLabel], ModelOf(gateway));
  }
  FARCALL_RETURN_IF_ERROR(WithContext(pool::CheckLabels(labels), "--label"));
  labels.erase(pool::kAddressLabel);  // It counts toward the limit, but the key holds it.
  return std::make_unique<EtcdPoolMembership>(flags, std::move(access), std::move(folders),
                                              std::move(labels), gateway.sessions());
}

}  // namespace farcall::server
