// The open sessions, and what may be done to one from outside it.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SESSION_REGISTRY_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SESSION_REGISTRY_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "common/value/status.h"
#include "server/gateway/base/caller.h"

namespace farcall::server {

// The Gateway owns it, and any thread may call it.
class SessionRegistry {
 public:
  // Until Leave, the functions may be called from any thread, one at a time.
  struct Entry {
    Caller caller;
    std::function<void(uint64_t through_id)> cancel;
    std::function<void(const absl::Status& why)> stop;
  };

  explicit SessionRegistry(int max_sessions) : max_sessions_(max_sessions) {}

  // Makes the registry admit one session at a time. `on_holder` gets the caller when a session
  // begins, and null when it ends. It must not use the registry. Call this before the first
  // session.
  void MakeExclusive(std::function<void(const Caller*)> on_holder) {
    on_holder_ = std::move(on_holder);
  }

  // Admits a session, and gives the secret that its client must show to cancel operations.
  absl::StatusOr<std::string> Enter(Entry entry);
  void Leave(const std::string& secret);
  size_t size() const;

  // A session is found only for the credential that opened it.
  absl::Status Cancel(const Caller& caller, const std::string& secret, uint64_t through_id);

  // Stops each session for whose caller `review` fails.
  void StopUnless(absl::FunctionRef<absl::Status(const Caller&)> review);

  // From now on, Enter fails.
  void Close() { closed_ = true; }
  bool closed() const { return closed_; }

 private:
  const int max_sessions_;
  std::function<void(const Caller*)> on_holder_;
  std::atomic<bool> closed_ = false;
  mutable absl::Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);  // By secret.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SESSION_REGISTRY_H_
