#include "server/gateway/session/session_control.h"

#include <algorithm>

namespace farcall::server {

void SessionControl::Cancel(uint64_t through_id) {
  cancelled_through_ = std::max(cancelled_through_.load(), through_id);
  transport_.Wake();
}

void SessionControl::BeforeSleep() {
  stream_.Flush();
  transport_.StepAside();
}

absl::Status SessionControl::Cancellation(uint64_t operation) const {
  if (stream_.ended()) return Failure(ErrorKind::kCancelled, "the session has ended");
  if (operation > cancelled_through_ || operation == 0) return absl::OkStatus();
  return Failure(ErrorKind::kCancelled, "cancelled by the client");
}

}  // namespace farcall::server
