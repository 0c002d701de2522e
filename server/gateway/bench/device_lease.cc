#include "server/gateway/bench/device_lease.h"

namespace farcall::server {
namespace {

// Each report wakes the client, which may be on this machine, and so disturbs one sample.
constexpr std::chrono::milliseconds kReportInterval{200};

}  // namespace

absl::Status DeviceLease::Begin() {
  bool told = !progress_;
  const auto sleep = [&](Clock::time_point until) {
    if (!std::exchange(told, true)) Report({});
    return peer_.SleepUntil(until, activity_.operation);
  };
  FARCALL_RETURN_IF_ERROR(peer_.seat().Acquire(sleep, device_));
  cpu_times_at_begin_ = CpuTimes::Read();
  began_ = next_report_ = Clock::now();
  return absl::OkStatus();
}

void DeviceLease::End() {
  if (!began_) return;
  earlier_ = spent();
  began_.reset();
  if (const auto now = CpuTimes::Read(); now && cpu_times_at_begin_) {
    cpu_times_.AddSpan(*cpu_times_at_begin_, *now);
  }
  overran_ |= !peer_.seat().holds();
  peer_.seat().Release();
}

absl::StatusOr<bool> DeviceLease::Share() {
  if (activity_.timeout != Duration::zero() && spent() > activity_.timeout) {
    return Failure(ErrorKind::kTimedOut, "timed out");
  }
  if (peer_.seat().holds() && !peer_.seat().ShouldYield()) return false;
  End();
  FARCALL_RETURN_IF_ERROR(Begin());
  return true;
}

absl::Status DeviceLease::Pause(Duration length) {
  if (activity_.timeout != Duration::zero()) length = std::min(length, activity_.timeout - spent());
  for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) {
    FARCALL_RETURN_IF_ERROR(peer_.SleepUntil(end, activity_.operation));
  }
  return absl::OkStatus();
}

Activity DeviceLease::ActivityFor(std::string_view name) const {
  Activity activity = {name, activity_.operation};
  if (activity_.timeout != Duration::zero()) {
    activity.timeout = std::max(activity_.timeout - spent(), Duration(1));
  }
  return activity;
}

void DeviceLease::Report(v1::BenchProgress progress) {
  progress.set_id(activity_.operation);
  peer_.Send(progress);
  next_report_ = Clock::now() + kReportInterval;
}

}  // namespace farcall::server
