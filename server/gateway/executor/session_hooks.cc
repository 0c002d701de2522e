#include "server/gateway/executor/session_hooks.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "common/value/status.h"

namespace farcall::server {

absl::Status ScheduledHooks::Interruption(uint64_t operation) {
  FARCALL_RETURN_IF_ERROR(Cancellation(operation));
  return participant_.Pass([&](Clock::time_point until) { return SleepUntil(until, operation); });
}

absl::Status ScheduledHooks::SleepUntil(Clock::time_point time, uint64_t operation) {
  FARCALL_RETURN_IF_ERROR(Cancellation(operation));
  BeforeSleep();
  const int64_t ns = std::max<Duration>(time - Clock::now(), Duration::zero()).count();
  const timespec length = {static_cast<time_t>(ns / std::nano::den),
                           static_cast<int32_t>(ns % std::nano::den)};
  pollfd watched = {alarm(), POLLIN};
  if (eventfd_t count = 0; ppoll(&watched, 1, &length, nullptr) > 0) eventfd_read(alarm(), &count);
  return Cancellation(operation);
}

}  // namespace farcall::server
