#include "server/gateway/bench/device_lease.h"

#include <unistd.h>

namespace farcall::server {
namespace {

// Each report wakes the client, which may be on this machine, and so disturbs one sample.
constexpr std::chrono::milliseconds kReportInterval{200};
// No server can take a turn from another, which may be hung or stopped.
constexpr std::chrono::seconds kSilentWait{5};
constexpr std::chrono::minutes kLongestWait{10};

}  // namespace

absl::Status DeviceLease::Begin() {
  bool told = !progress_;
  const Clock::time_point asked = Clock::now();
  const auto sleep = [&](Clock::time_point until) -> absl::Status {
    if (!std::exchange(told, true)) Report({});
    FARCALL_RETURN_IF_ERROR(ReviewWait(Clock::now() - asked));
    return hooks_.SleepUntil(until, context_.operation);
  };
  FARCALL_RETURN_IF_ERROR(hooks_.participant().Acquire(sleep, device_));
  cpu_times_at_begin_ = CpuTimes::Read();
  began_ = next_report_ = Clock::now();
  return absl::OkStatus();
}

absl::Status DeviceLease::ReviewWait(Duration waited) {
  if (waited < (has_named_other_ ? Duration(kLongestWait) : kSilentWait)) return absl::OkStatus();
  const std::optional<std::string> other = hooks_.participant().OtherServerAhead();
  if (!other) return absl::OkStatus();
  if (std::exchange(has_named_other_, true)) {
    return Failure(ErrorKind::kTimedOut, "gave up after waiting ", kLongestWait.count(),
                   " minutes for the device, which another private server is timing on (", *other,
                   "); end that process there if it is stuck");
  }
  hooks_.OnOutput(STDERR_FILENO, Cat("farcall: waiting for the device, which another private ",
                                     "server is timing on (", *other, ")\n"));
  return absl::OkStatus();
}

void DeviceLease::End() {
  if (!began_) return;
  earlier_ = spent();
  began_.reset();
  if (const auto now = CpuTimes::Read(); now && cpu_times_at_begin_) {
    cpu_times_.AddSpan(*cpu_times_at_begin_, *now);
  }
  overran_ |= !hooks_.participant().holds();
  hooks_.participant().Release();
}

absl::StatusOr<bool> DeviceLease::Share() {
  if (context_.timeout != Duration::zero() && spent() > context_.timeout) {
    return Failure(ErrorKind::kTimedOut, "timed out");
  }
  if (hooks_.participant().holds() && !hooks_.participant().ShouldYield()) return false;
  End();
  FARCALL_RETURN_IF_ERROR(Begin());
  return true;
}

absl::Status DeviceLease::Pause(Duration length) {
  if (context_.timeout != Duration::zero()) length = std::min(length, context_.timeout - spent());
  for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) {
    FARCALL_RETURN_IF_ERROR(hooks_.SleepUntil(end, context_.operation));
  }
  return absl::OkStatus();
}

OperationContext DeviceLease::ContextFor(std::string_view name) const {
  OperationContext context = {name, context_.operation};
  if (context_.timeout != Duration::zero()) {
    context.timeout = std::max(context_.timeout - spent(), Duration(1));
  }
  return context;
}

void DeviceLease::Report(v1::BenchProgress progress) {
  progress.set_id(context_.operation);
  hooks_.OnProgress(progress);
  next_report_ = Clock::now() + kReportInterval;
}

}  // namespace farcall::server
