#include "client/pool/waiter.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>

#include "absl/time/time.h"

namespace farcall::client {
namespace {

// A board that has lost its power refuses nothing: it is only silent.
constexpr std::chrono::seconds kConnectTime{10};
constexpr std::chrono::milliseconds kEtcdRetry{100};
constexpr std::chrono::hours kLongestWait{24 * 365 * 100};

class Waiter {
 public:
  Waiter(PoolClient& client, const PoolRequest& request, const SessionOptions& options,
         const WaitHooks& hooks)
      : client_(client),
        cluster_(client.cluster()),
        folders_(client.folders()),
        request_(request),
        options_(options),
        hooks_(hooks),
        ticket_{.client = pool::ToPrintable(Cat(pool::HostName(), " pid ", getpid())),
                .priority = request.priority,
                .labels = request.labels} {}

  absl::StatusOr<PooledSession> Run() {
    const Clock::time_point end = Clock::now() + std::min<Duration>(request_.wait, kLongestWait);
    absl::Status failure;
    while (failure.ok()) {
      const absl::Status status = Step();
      // The lease is left to expire: revoking it could erase the claim before the server has
      // spoken.
      if (session_) return *std::move(session_);
      if (!status.ok()) failure = Recover(status);
      if (give_up_()) failure = Failure(ErrorKind::kCancelled, "cancelled by the client");
      if (failure.ok() && is_waiting_ && Clock::now() >= end) {
        failure =
            Failure(ErrorKind::kUnavailable, "got no device from the pool '", client_.name(),
                    "' in ", absl::FormatDuration(absl::FromChrono(request_.wait)), ": ", reason_);
      }
    }
    if (lease_ != 0) cluster_.Revoke(lease_);
    return failure;
  }

 private:
  std::string TicketKey() const { return Cat(folders_.queue, absl::Hex(lease_)); }

  // Fails if there is no point in going on.
  absl::Status Recover(const absl::Status& status) {
    watch_.reset();
    if (absl::IsNotFound(status)) {
      lease_ = 0;
      return absl::OkStatus();
    }
    if (KindOf(status) != ErrorKind::kUnavailable || !cluster_.was_reached()) return status;
    Wait(Cat(status.message()));
    std::this_thread::sleep_for(kEtcdRetry);
    return absl::OkStatus();
  }

  absl::Status Step() {
    is_waiting_ = false;
    if (lease_ == 0) {
      FARCALL_ASSIGN_OR_RETURN(lease_, cluster_.Grant(give_up_));
      renewal_ = Clock::now() + etcd::kRenewal;
      FARCALL_RETURN_IF_ERROR(PutTicket({}));
    } else if (Clock::now() >= renewal_) {
      FARCALL_RETURN_IF_ERROR(cluster_.Renew(lease_, give_up_));
      renewal_ = Clock::now() + etcd::kRenewal;
      seen_ = -1;  // It may be time to try an avoided device.
    }
    if (watch_) {
      FARCALL_ASSIGN_OR_RETURN(const etcd::Changes changes, watch_->Next());
      view_->Apply(changes);
    } else {
      const etcd::Keys keys = etcd::KeysUnder(folders_.all);
      FARCALL_ASSIGN_OR_RETURN(watch_, cluster_.Subscribe(keys, give_up_));
      FARCALL_ASSIGN_OR_RETURN(const etcd::Listing listing, cluster_.List(keys, give_up_));
      view_.emplace(folders_, listing);
      awaited_ = 0;
      seen_ = -1;
    }
    if (view_->revision() < awaited_) return absl::OkStatus();
    if (std::exchange(seen_, view_->revision()) != view_->revision()) return Act();
    is_waiting_ = true;
    return absl::OkStatus();
  }

  // It goes by the view alone, so it does not matter whether a call that failed took effect.
  absl::Status Act() {
    for (const auto& [address, claim] : view_->claims()) {
      if (claim.lease == lease_) return Enter(address);
    }
    const PoolView::Ticket* mine = view_->FindTicket(TicketKey());
    if (mine != nullptr) ticket_.place = mine->place;
    RefreshAvoided();
    if (mine == nullptr || mine->avoid != ticket_.avoid) return PutTicket({});
    std::vector<pool::Ticket> rivals;
    size_t ahead = 0;
    for (const PoolView::Ticket* ticket : view_->Queue()) {
      if (ticket == mine) ahead = rivals.size();
      if (ticket != mine && ticket->priority >= mine->priority) rivals.push_back(*ticket);
    }
    if (hooks_.on_rivals) hooks_.on_rivals(std::move(rivals));
    if (const std::optional<std::string> address = view_->DealtTo(*mine)) {
      return Claim(*address, *mine);
    }
    Wait(Reason(ahead));
    return absl::OkStatus();
  }

  bool Matches(const pool::Device& device) const {
    return pool::HasLabels(device.labels, ticket_.labels);
  }

  // One refusal may be the fault of one board's certificate.
  bool AllHaveRefused() const {
    return std::ranges::all_of(view_->devices(), [this](const auto& device) {
      const auto failure = failures_.find(device.first);
      return !Matches(device.second) ||
             (failure != failures_.end() && KindOf(failure->second) == ErrorKind::kRefused);
    });
  }

  void RefreshAvoided() {
    avoided_ = client_.Avoided(*view_);
    // A broken device is never held, so it would always be dealt first.
    const bool has_untried = std::ranges::any_of(view_->devices(), [this](const auto& device) {
      return Matches(device.second) && device.second.holder.empty() &&
             !failures_.contains(device.first);
    });
    for (const auto& [address, why] : failures_) {
      if (has_untried || KindOf(why) == ErrorKind::kRefused) avoided_.emplace(address, why);
    }
    ticket_.avoid.clear();
    for (const auto& [address, why] : avoided_) ticket_.avoid.insert(address);
  }

  absl::Status PutTicket(etcd::Transaction transaction) {
    etcd::Put(transaction, TicketKey(), ticket_.ToJson(), lease_);
    FARCALL_ASSIGN_OR_RETURN(const etcd::Outcome outcome, cluster_.Commit(transaction, give_up_));
    awaited_ = outcome.header().revision();
    return absl::OkStatus();
  }

  absl::Status Claim(const std::string& address, const PoolView::Ticket& mine) {
    etcd::Transaction swap;
    etcd::RequireRevision(swap, folders_.devices + address, view_->devices().at(address).modified);
    etcd::RequireRevision(swap, folders_.claims + address, view_->RevisionOfClaim(address));
    etcd::RequireRevision(swap, TicketKey(), mine.modified);
    etcd::Put(swap, folders_.claims + address, "", lease_);
    etcd::Erase(swap, TicketKey());
    FARCALL_ASSIGN_OR_RETURN(const etcd::Outcome outcome, cluster_.Commit(swap, give_up_));
    if (outcome.applied()) return Enter(address);
    awaited_ = view_->revision() + 1;  // Whatever was in the way.
    return absl::OkStatus();
  }

  absl::Status Enter(const std::string& address) {
    const auto found = view_->devices().find(address);
    if (found != view_->devices().end() && ticket_.Accepts(address, found->second.labels)) {
      absl::Status status = Connect(address, found->second.labels);
      if (gave_up_) return absl::OkStatus();
      if (!status.ok()) {
        failures_[address] = status;
        if (KindOf(status) == ErrorKind::kBadArgument || AllHaveRefused()) return status;
      }
      client_.NoteAttempt(address, found->second, status);
      if (status.ok()) return status;
    }
    RefreshAvoided();
    etcd::Transaction swap;
    etcd::Erase(swap, folders_.claims + address);
    return PutTicket(std::move(swap));
  }

  absl::Status Connect(const std::string& address, const Labels& labels) {
    const Clock::time_point end = Clock::now() + kConnectTime;
    const auto connecting = std::make_shared<std::atomic<bool>>(true);
    SessionOptions options = options_;
    options.interrupted = [this, end, connecting, interrupted = options_.interrupted] {
      return *connecting ? give_up_() || Clock::now() > end : interrupted && interrupted();
    };
    absl::Status status = Catch([&] {
      Session session = Session::Connect(address, std::move(options));
      session.Info();
      *connecting = false;
      session_.emplace(std::move(session), labels);
    });
    if (status.ok() || Clock::now() <= end) return status;
    Wait(Cat(address, " does not answer"));  // So that the limit on waiting applies.
    return Failure(ErrorKind::kUnavailable, reason_);
  }

  std::string Reason(size_t ahead) const {
    size_t matching = 0;
    std::string failure;
    for (const auto& [address, device] : view_->devices()) {
      if (!Matches(device)) continue;
      ++matching;
      if (avoided_.contains(address)) failure = Cat("; ", avoided_.at(address).message());
    }
    if (view_->devices().empty()) return "no device is registered";
    if (matching == 0) return Cat("no device has ", pool::LabelText(ticket_.labels));
    return Cat(matching, matching == 1 ? " device matches, with " : " devices match, with ", ahead,
               " ahead in the queue", failure);
  }

  void Wait(const std::string& reason) {
    is_waiting_ = true;
    if (std::exchange(reason_, reason) != reason && request_.on_wait) request_.on_wait(reason);
  }

  PoolClient& client_;
  etcd::Cluster& cluster_;
  const pool::Folders& folders_;
  const PoolRequest& request_;
  const SessionOptions& options_;
  const WaitHooks& hooks_;
  // It remembers, because a callback may say so only once.
  bool gave_up_ = false;
  const etcd::GiveUp give_up_ = [this] {
    gave_up_ = gave_up_ || (options_.interrupted && options_.interrupted()) ||
               (hooks_.give_up && hooks_.give_up());
    return gave_up_;
  };

  pool::Ticket ticket_;
  std::map<std::string, absl::Status> avoided_;
  std::map<std::string, absl::Status> failures_;  // The last of each device that it has tried.
  int64_t lease_ = 0;
  Clock::time_point renewal_;
  std::optional<etcd::Watch> watch_;
  std::optional<PoolView> view_;
  int64_t awaited_ = 0;      // The view is of no use before this revision.
  int64_t seen_ = -1;        // The revision that was last acted on.
  bool is_waiting_ = false;  // The last step found nothing to do.
  std::string reason_;
  std::optional<PooledSession> session_;
};

}  // namespace

absl::StatusOr<PooledSession> AwaitDevice(PoolClient& client, const PoolRequest& request,
                                          const SessionOptions& options, const WaitHooks& hooks) {
  FARCALL_RETURN_IF_ERROR(client.Check(request, options));
  return Waiter(client, request, options, hooks).Run();
}

}  // namespace farcall::client
