#include "client/pool/pool_client.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "client/transport/credentials.h"

namespace farcall::client {
namespace {

constexpr std::chrono::seconds kShortestPause{1};
constexpr std::chrono::seconds kLongestPause{30};

std::string GivenOrVariable(const std::string& given, const char* variable) {
  const char* value = std::getenv(variable);
  return given.empty() && value != nullptr ? value : given;
}

}  // namespace

absl::StatusOr<std::shared_ptr<PoolClient>> PoolClient::Open(const std::string& name,
                                                             const PoolOptions& options) {
  FARCALL_ASSIGN_OR_RETURN(pool::Folders folders, pool::Folders::Of(name));
  const std::string endpoints = GivenOrVariable(options.etcd, "FARCALL_ETCD");
  if (endpoints.empty()) {
    return BadArgument("a pool needs the endpoints of etcd: give --etcd, or set $FARCALL_ETCD");
  }
  const std::string folder = GivenOrVariable(options.etcd_credentials, "FARCALL_ETCD_CREDENTIALS");
  FARCALL_ASSIGN_OR_RETURN(etcd::Access access, etcd::Access::Read(endpoints, folder));
  return std::shared_ptr<PoolClient>(
      new PoolClient(name, std::move(folders), std::move(access), options.insecure),
      [](PoolClient* dead) {
        if (dead->CheckProcess().ok()) delete dead;  // In a forked child, it is the parent's.
      });
}

PoolClient::PoolClient(std::string name, pool::Folders folders, etcd::Access access, bool insecure)
    : name_(std::move(name)),
      folders_(std::move(folders)),
      insecure_(insecure),
      process_(getpid()),
      cluster_(std::move(access)) {}

absl::Status PoolClient::CheckProcess() const {
  if (getpid() == process_) return absl::OkStatus();
  return Failure(ErrorKind::kUnavailable, "a pool cannot be used after fork(); fork before making ",
                 "it, or start the child with exec (Python: \"spawn\")");
}

absl::Status PoolClient::Check(const PoolRequest& request, const SessionOptions& options) const {
  FARCALL_RETURN_IF_ERROR(CheckProcess());
  FARCALL_RETURN_IF_ERROR(pool::CheckLabels(request.labels));
  if (insecure_) return absl::OkStatus();
  // Only TLS shows that an address from etcd, even one on loopback, leads to one of our servers.
  FARCALL_ASSIGN_OR_RETURN(const Credentials credentials,
                           Credentials::Read(options.credentials, {.host = "localhost"}));
  if (credentials.authority) return absl::OkStatus();
  return BadArgument("the pool '", name_, "' needs a client's credentials with ",
                     credentials::kAuthorityFile, ", as farcall keygen makes them; or --insecure, ",
                     "if its servers have that too");
}

absl::StatusOr<PoolStatus> PoolClient::Status(const etcd::GiveUp& give_up) {
  FARCALL_RETURN_IF_ERROR(CheckProcess());
  FARCALL_ASSIGN_OR_RETURN(const etcd::Listing listing,
                           cluster_.List(etcd::KeysUnder(folders_.all), give_up));
  const PoolView view(folders_, listing);
  PoolStatus status;
  for (const auto& [address, device] : view.devices()) {
    const std::chrono::seconds since(std::clamp<int64_t>(device.held_since, 0, UINT32_MAX));
    status.devices.push_back(
        {address, device.labels, device.holder, std::chrono::system_clock::time_point() + since});
  }
  for (const PoolView::Ticket* ticket : view.Queue()) {
    status.queue.push_back({ticket->client, ticket->priority, ticket->labels});
  }
  return status;
}

void PoolClient::NoteAttempt(const std::string& address, const PoolView::Device& device,
                             const absl::Status& outcome) {
  const absl::MutexLock lock(&mutex_);
  if (outcome.ok()) {
    failures_.erase(address);
    return;
  }
  FailedAttempt& failure = failures_[address];
  const Duration pause = std::clamp<Duration>(2 * failure.pause, kShortestPause, kLongestPause);
  failure = {outcome, device.modified, device.lease, pause, Clock::now() + pause};
}

std::map<std::string, absl::Status> PoolClient::Avoided(const PoolView& view) {
  std::map<std::string, absl::Status> avoided;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [address, failure] : failures_) {
    const auto found = view.devices().find(address);
    if (found == view.devices().end() || Clock::now() >= failure.until) continue;
    const bool is_unchanged = KindOf(failure.why) == ErrorKind::kOverQuota
                                  ? found->second.modified == failure.modified
                                  : found->second.lease == failure.lease;
    if (is_unchanged && avoided.size() < pool::kMostAvoided) avoided[address] = failure.why;
  }
  return avoided;
}

}  // namespace farcall::client
