#include "client/pool/registry.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "client/credentials.h"

namespace farcall::client {
namespace {

constexpr std::chrono::seconds kShortestPause{1};
constexpr std::chrono::seconds kLongestPause{30};

std::string GivenOrVariable(const std::string& given, const char* variable) {
  const char* value = std::getenv(variable);
  return given.empty() && value != nullptr ? value : given;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Registry>> Registry::Open(const std::string& name,
                                                         const PoolOptions& options) {
  FARCALL_ASSIGN_OR_RETURN(pool::Folders folders, pool::Folders::Of(name));
  const std::string endpoints = GivenOrVariable(options.etcd, "FARCALL_ETCD");
  if (endpoints.empty()) {
    return BadArgument("a pool needs the endpoints of etcd: give --etcd, or set $FARCALL_ETCD");
  }
  const std::string folder = GivenOrVariable(options.etcd_credentials, "FARCALL_ETCD_CREDENTIALS");
  FARCALL_ASSIGN_OR_RETURN(etcd::Access access, etcd::Access::Read(endpoints, folder));
  return std::shared_ptr<Registry>(
      new Registry(name, std::move(folders), std::move(access), options.insecure),
      [](Registry* dead) {
        if (dead->CheckProcess().ok()) delete dead;  // In a forked child, it is the parent's.
      });
}

Registry::Registry(std::string name, pool::Folders folders, etcd::Access access, bool insecure)
    : name_(std::move(name)),
      folders_(std::move(folders)),
      insecure_(insecure),
      process_(getpid()),
      cluster_(std::move(access)) {}

absl::Status Registry::CheckProcess() const {
  if (getpid() == process_) return absl::OkStatus();
  return Failure(ErrorKind::kUnavailable, "a pool cannot be used after fork(); fork before making ",
                 "it, or start the child with exec (Python: \"spawn\")");
}

absl::Status Registry::Check(const PoolRequest& request, const SessionOptions& options) const {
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

absl::StatusOr<PoolStatus> Registry::Status(const etcd::GiveUp& give_up) {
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

void Registry::NoteAttempt(const std::string& address, const PoolView::Device& device,
                           const absl::Status& outcome) {
  const absl::MutexLock lock(&mutex_);
  if (outcome.ok()) {
    setbacks_.erase(address);
    return;
  }
  Setback& setback = setbacks_[address];
  const Duration pause = std::clamp<Duration>(2 * setback.pause, kShortestPause, kLongestPause);
  setback = {outcome, device.modified, device.lease, pause, Clock::now() + pause};
}

std::map<std::string, absl::Status> Registry::Avoided(const PoolView& view) {
  std::map<std::string, absl::Status> avoided;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [address, setback] : setbacks_) {
    const auto found = view.devices().find(address);
    if (found == view.devices().end() || Clock::now() >= setback.until) continue;
    const bool is_unchanged = KindOf(setback.why) == ErrorKind::kOverQuota
                                  ? found->second.modified == setback.modified
                                  : found->second.lease == setback.lease;
    if (is_unchanged && avoided.size() < pool::kMostAvoided) avoided[address] = setback.why;
  }
  return avoided;
}

}  // namespace farcall::client
