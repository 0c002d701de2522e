#include "server/gateway/membership.h"

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/pool/etcd.h"
#include "common/pool/records.h"
#include "server/gateway/gateway.h"
#include "server/gateway/log.h"

namespace farcall::server {
namespace {

// After etcd has failed, and between two orders to a session to stop.
constexpr std::chrono::milliseconds kPoolRetry{200};

absl::StatusOr<std::string> AddressToAdvertise(const std::string& flag, wire::Address address) {
  if (!flag.empty()) {
    FARCALL_ASSIGN_OR_RETURN(address, wire::Address::Parse(flag));
  } else if (address.host == "0.0.0.0" || address.host == "::") {
    address.host = pool::HostName();
  }
  if (pool::IsDeviceAddress(address.ToString())) return address.ToString();
  return BadArgument("a pool's clients cannot connect to ", address.ToString(),
                     "; give --advertise HOST:PORT");
}

// Two boxes with one CPU and different GPUs must not pass for the same.
absl::StatusOr<std::string> ModelOf(Gateway& gateway) {
  const absl::StatusOr<v1::DeviceList> list = gateway.ListDevices();
  FARCALL_RETURN_IF_ERROR(
      WithContext(list.status(), "cannot name this model of device, so give --label model=NAME"));
  const auto name = [](std::string* out, const v1::DeviceInfo& device) { *out += device.name(); };
  return pool::Tame(absl::StrJoin(list->devices(), " + ", name));
}

// It has two threads, so that the holding limit does not wait for etcd.
class EtcdMembership final : public Membership {
 public:
  EtcdMembership(PoolFlags flags, etcd::Access access, pool::Folders folders, pool::Labels labels,
                 Roster& roster)
      : flags_(std::move(flags)),
        folders_(std::move(folders)),
        roster_(roster),
        cluster_(std::move(access)),
        device_{std::move(labels)},
        timer_([this] { EnforceLimit(); }) {
    roster_.MakeExclusive([this](const Caller* holder) { OnHolder(holder); });
  }

  ~EtcdMembership() override {
    Leave();
    Change([this] { ending_ = true; });
    timer_.join();
  }

  absl::Status Join(const wire::Address& listening) override {
    FARCALL_ASSIGN_OR_RETURN(address_, AddressToAdvertise(flags_.advertise, listening));
    absl::Status status = Publish();
    if (KindOf(status) == ErrorKind::kRefused) return status;
    registrar_ = std::thread([this, status] { StayRegistered(status); });
    return absl::OkStatus();
  }

  void Leave() override {
    Change([this] { leaving_ = true; });
    if (registrar_.joinable()) registrar_.join();
    if (lease_ != 0) cluster_.Revoke(std::exchange(lease_, 0));
  }

 private:
  void Change(absl::FunctionRef<void()> change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  // The roster's lock is held, so it comes before ours.
  void OnHolder(const Caller* holder) {
    Change([&] {
      device_.holder = holder == nullptr ? "" : pool::Tame(Cat(holder->name, " ", holder->address));
      device_.held_since = std::time(nullptr);
      hold_end_.reset();
      if (holder != nullptr) hold_end_ = Clock::now() + flags_.max_hold_time;
      has_news_ = true;
    });
  }

  void EnforceLimit() {
    const auto is_overdue = [this] { return hold_end_ && Clock::now() >= *hold_end_; };
    std::unique_lock lock(mutex_);
    while (!ending_) {
      if (!is_overdue()) {
        changed_.wait_until(lock, hold_end_.value_or(Clock::now() + flags_.max_hold_time));
        continue;
      }
      lock.unlock();
      roster_.StopUnless([&](const Caller&) {
        const std::lock_guard again(mutex_);  // The session may be the next holder's by now.
        if (!is_overdue()) return absl::OkStatus();
        return Failure(
            ErrorKind::kOverQuota, "the server ended the session, which had held it for ",
            absl::FormatDuration(absl::FromChrono(flags_.max_hold_time)), " (--max-hold-time)");
      });
      lock.lock();
      changed_.wait_for(lock, kPoolRetry, [this] { return ending_; });
    }
  }

  void StayRegistered(absl::Status status) {
    Report(status);
    for (Clock::time_point renewal = Clock::now() + etcd::kRenewal;;) {
      std::unique_lock lock(mutex_);
      changed_.wait_until(lock, status.ok() ? renewal : Clock::now() + kPoolRetry,
                          [&] { return leaving_ || (has_news_ && status.ok()); });
      const bool has_news = has_news_;
      lock.unlock();
      const bool was_registered = status.ok();
      if (leaving_) return;
      status = absl::OkStatus();
      if (lease_ != 0 && Clock::now() >= renewal) {
        status = Renew();
        if (status.ok()) renewal = Clock::now() + etcd::kRenewal;
      }
      if (status.ok() && (has_news || !was_registered)) status = Publish();
      if (absl::IsNotFound(status)) lease_ = 0;
      if (status.ok() != was_registered && !leaving_) Report(status);
    }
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
      if (entry.lease() == lease_ && entry.value() == published_) return absl::OkStatus();
      if (entry.lease() == lease_) continue;
      return Failure(ErrorKind::kUnavailable, "another server advertises the same address");
    }
    return Publish();
  }

  // The claim has done its work once the record says what came of it.
  absl::Status Publish() {
    if (lease_ == 0) {
      FARCALL_ASSIGN_OR_RETURN(lease_, cluster_.Grant(give_up_));
    }
    {
      const std::lock_guard lock(mutex_);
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
  Roster& roster_;
  std::atomic<bool> leaving_ = false;

  // The registrar's own, while it runs.
  etcd::Cluster cluster_;
  const etcd::GiveUp give_up_ = [this] { return leaving_.load(); };
  std::string address_;
  std::string published_;
  int64_t lease_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  pool::Device device_;
  std::optional<Clock::time_point> hold_end_;
  bool has_news_ = false;
  bool ending_ = false;

  std::thread registrar_;
  std::thread timer_;  // Last, because it uses the rest.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Membership>> Membership::Create(const PoolFlags& flags,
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
  return std::make_unique<EtcdMembership>(flags, std::move(access), std::move(folders),
                                          std::move(labels), gateway.roster());
}

}  // namespace farcall::server
