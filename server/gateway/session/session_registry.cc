#include "server/gateway/session/session_registry.h"

#include <sys/random.h>

#include <utility>

namespace farcall::server {

absl::StatusOr<std::string> SessionRegistry::Enter(Entry entry) {
  constexpr size_t kSecretSize = 16;
  std::string secret(kSecretSize, '\0');
  if (getrandom(secret.data(), kSecretSize, 0) < 0) return ErrnoFailure("cannot make a secret");
  const absl::MutexLock lock(&mutex_);
  if (closed_) {
    return Failure(ErrorKind::kUnavailable, "the server is stopping, and takes no new sessions");
  }
  if (on_holder_ && !entries_.empty()) {
    return Failure(ErrorKind::kOverQuota, "the server is in a pool, and '",
                   entries_.begin()->second.caller.name, "' holds it; --pool waits for a turn");
  }
  if (std::cmp_greater_equal(entries_.size(), max_sessions_)) {
    return Failure(ErrorKind::kOverQuota, "the server already has its limit of ", max_sessions_,
                   " sessions (--max-sessions); try again later");
  }
  if (on_holder_) on_holder_(&entry.caller);
  entries_.emplace(secret, std::move(entry));
  return secret;
}

void SessionRegistry::Leave(const std::string& secret) {
  const absl::MutexLock lock(&mutex_);
  entries_.erase(secret);
  if (on_holder_) on_holder_(nullptr);
}

size_t SessionRegistry::size() const {
  const absl::MutexLock lock(&mutex_);
  return entries_.size();
}

absl::Status SessionRegistry::Cancel(const Caller& caller, const std::string& secret,
                                     uint64_t through_id) {
  const absl::MutexLock lock(&mutex_);
  const auto found = entries_.find(secret);
  if (found == entries_.end() || found->second.caller.credential != caller.credential) {
    return Failure(ErrorKind::kNotFound, "no session has that secret");
  }
  found->second.cancel(through_id);
  return absl::OkStatus();
}

void SessionRegistry::StopUnless(absl::FunctionRef<absl::Status(const Caller&)> review) {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [secret, entry] : entries_) {
    if (const absl::Status why = review(entry.caller); !why.ok()) entry.stop(why);
  }
}

}  // namespace farcall::server
