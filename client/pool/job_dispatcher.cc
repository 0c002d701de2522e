#include "client/pool/job_dispatcher.h"

#include <algorithm>
#include <numeric>

#include "client/pool/waiter.h"

namespace farcall::client {
namespace {

// A job that hangs boards must not get to hang them all.
constexpr int kMostLosses = 3;

}  // namespace

JobDispatcher::JobDispatcher(std::shared_ptr<PoolClient> client, size_t count, PoolRequest request)
    : client_(std::move(client)), request_(std::move(request)), jobs_(count), pending_(count) {
  std::iota(pending_.begin(), pending_.end(), 0);
}

absl::StatusOr<std::optional<JobDispatcher::Start>> JobDispatcher::AcquireDevice(
    const SessionOptions& options) {
  bool needless = false;
  const WaitHooks hooks = {.give_up =
                               [&] {
                                 const absl::MutexLock lock(&mutex_);
                                 needless = pending_.empty();
                                 return needless;
                               },
                           .on_rivals =
                               [this](std::vector<pool::Ticket> rivals) {
                                 const absl::MutexLock lock(&mutex_);
                                 rivals_ = std::move(rivals);
                               }};
  // Behind its own jobs, a request with a short limit would only spin.
  PoolRequest patient = request_;
  patient.wait = std::max<Duration>(request_.wait, etcd::kRenewal);

  // The lock is never held while the caller's code runs, which may throw.
  while (true) {
    absl::ReleasableMutexLock before(&mutex_);
    if (pending_.empty() && running_ == 0) return std::nullopt;
    if (pending_.empty()) {
      changed_.WaitUntil(mutex_, Clock::now() + etcd::kSlice);
      before.Release();
      if (!options.interrupted || !options.interrupted()) continue;
      Stop();
      return Failure(ErrorKind::kCancelled, "cancelled by the client");
    }
    const size_t finishes = finishes_;
    const PoolRequest& request = running_ > 0 ? patient : request_;
    before.Release();

    needless = false;
    absl::StatusOr<PooledSession> session = AwaitDevice(*client_, request, options, hooks);
    absl::ReleasableMutexLock after(&mutex_);
    if (session.ok() && !pending_.empty()) {
      const size_t job = Begin(session->labels(), /*inherited_session=*/false);
      return Start{*std::move(session), job};
    }
    // The limit on waiting is for a Map that has no device at all.
    const bool had_device = running_ > 0 || finishes_ != finishes;
    after.Release();
    if (session.ok() || needless) continue;
    if (had_device && KindOf(session.status()) == ErrorKind::kUnavailable) continue;
    Stop();
    return session.status();
  }
}

size_t JobDispatcher::Begin(Labels device, bool inherited_session) {
  const size_t job = pending_.front();
  pending_.pop_front();
  ++running_;
  jobs_[job].device = std::move(device);
  jobs_[job].inherited_session = inherited_session;
  return job;
}

std::optional<size_t> JobDispatcher::Finish(size_t job, std::optional<ErrorKind> failure,
                                            Session& session) {
  // The job may have caught the error that says so, or thrown that of another session.
  const bool has_ended = !Catch([&] { session.Info(); }).ok();
  const absl::MutexLock lock(&mutex_);
  --running_;
  ++finishes_;
  changed_.NotifyAll();
  Labels device = std::exchange(jobs_[job].device, {});
  if (has_ended) {
    // The jobs before it used up some of the holding limit, which is no fault of this one.
    const bool was_cut_short = failure == ErrorKind::kOverQuota && jobs_[job].inherited_session;
    const bool may_retry = failure == ErrorKind::kUnavailable && ++jobs_[job].losses < kMostLosses;
    if (!stopped_ && (was_cut_short || may_retry)) pending_.push_front(job);
    return std::nullopt;
  }
  const auto wants_it = [&](const pool::Ticket& rival) {
    return rival.Accepts(device.at(pool::kAddressLabel), device);
  };
  if (pending_.empty() || std::ranges::any_of(rivals_, wants_it)) return std::nullopt;
  return Begin(std::move(device), /*inherited_session=*/true);
}

void JobDispatcher::Stop() {
  const absl::MutexLock lock(&mutex_);
  stopped_ = true;
  pending_.clear();
}

}  // namespace farcall::client
