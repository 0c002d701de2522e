#include "server/gateway/bench/profiling.h"

#include <algorithm>

#include "common/stats/policy.h"

namespace farcall::server {
namespace {

// That is 3,000 samples, which give each share to within 2 points 19 times in 20.
constexpr double kDefaultProfileNs = 6e9;
constexpr uint64_t kLongestProfileNs = 60'000'000'000;
constexpr double kProfiledBatchNs = 25e6;
// Restoring tensors, emptying caches or other load may stretch the sampling by this factor at most.
constexpr double kMostProfileStretch = 3;

absl::StatusOr<v1::Profile> TakeProfile(const BenchRequest& request, Side& side, DeviceLease& lease,
                                        double duration_ns) {
  BoundFunction& function = *side.bound;
  FARCALL_RETURN_IF_ERROR(function.Reset());
  FARCALL_RETURN_IF_ERROR(side.sampler->Refill(function));
  const bool is_cold = request.controls.cold_cache();
  const double scale = is_cold ? 1 : std::max(1.0, kProfiledBatchNs / side.sampler->BatchNs());
  ipc::Batch batch;
  batch.set_times(std::min(scale * side.sampler->number(), double{stats::kMaxNumber}));
  batch.set_cold_cache(is_cold);
  batch.mutable_start_profile()->set_sampler(request.sent.profile().sampler());
  batch.mutable_start_profile()->set_duration_ns(duration_ns);

  const double began_ns = lease.spent_ns();
  uint64_t calls = 0;
  uint64_t timed_ns = 0;
  double sampled_ns = 0;  // No samples come while the host runs something else.
  for (double done = 0; done < 1;) {
    FARCALL_RETURN_IF_ERROR(lease.Share().status());
    FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, function.Time(batch));
    batch.clear_start_profile();
    calls += measured.times;
    timed_ns += measured.reported.timed_ns();
    sampled_ns += measured.net_call_ns() * static_cast<double>(measured.times);
    if (side.options.device.device_type != kDLCPU) break;  // There is nothing to sample.
    done = std::max(sampled_ns, (lease.spent_ns() - began_ns) / kMostProfileStretch) / duration_ns;
    if (!lease.report_due()) continue;
    v1::BenchProgress progress;
    progress.set_phase(v1::BenchProgress::SAMPLING);
    progress.set_fraction(std::min(done, 1.0));
    lease.Report(std::move(progress));
  }
  FARCALL_ASSIGN_OR_RETURN(v1::Profile profile, function.EndProfile());
  profile.set_calls(calls);
  profile.set_timed_ns(timed_ns);
  return profile;
}

}  // namespace

absl::Status CheckProfileRequest(const BenchRequest& request) {
  if (!request.sent.has_profile()) return absl::OkStatus();
  const v1::ProfileRequest& wanted = request.sent.profile();
  if (!request.sent.further().empty()) return BadArgument("a profile has two sides at most");
  if (!v1::ProfileRequest::Sampler_IsValid(wanted.sampler())) {
    return Failure(ErrorKind::kUnsupported, "this server has no sampler ", wanted.sampler());
  }
  if (wanted.duration_ns() <= kLongestProfileNs) return absl::OkStatus();
  return BadArgument("a profile may last ", kLongestProfileNs / 1'000'000'000, " s at most");
}

absl::Status AddProfiles(const BenchRequest& request, Lineup& lineup, DeviceLease& lease,
                         v1::BenchReport& report) {
  FARCALL_RETURN_IF_ERROR(lease.Begin());
  const uint64_t wanted_ns = request.sent.profile().duration_ns();
  double duration_ns = wanted_ns == 0 ? kDefaultProfileNs : static_cast<double>(wanted_ns);
  if (const Duration left = lease.ContextFor("").timeout; left != Duration::zero()) {
    const double share = (kMostProfileStretch + 1) * static_cast<double>(lineup.sides().size());
    duration_ns = std::min(duration_ns, static_cast<double>(left.count()) / share);
  }
  return lineup.ForEach([&](Side& side) {
    v1::Timing& timing = *report.mutable_timings(static_cast<int>(&side - lineup.sides().data()));
    FARCALL_ASSIGN_OR_RETURN(*timing.mutable_profile(),
                             TakeProfile(request, side, lease, duration_ns));
    return absl::OkStatus();
  });
}

}  // namespace farcall::server
