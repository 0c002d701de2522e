#include "server/gateway/bench/sampler.h"

#include <algorithm>
#include <ctime>

#include "absl/strings/str_format.h"

namespace farcall::server {
namespace {

// Long enough to hide the cold start of a batch, and short enough that most escape an interruption.
constexpr double kBatchNs = 2e6;
constexpr double kClockTicksInBatch = 1000;
// A batch that aims at exactly min_repeat would fall short of it half of the time.
constexpr double kMinRepeatMargin = 1.2;
// When this many batches in a row are long by the gateway's clock alone, the audit takes over.
constexpr int kMostDoubts = 5;
constexpr size_t kRecentSamples = 3;

// What two messages and two wake-ups take on a quiet machine, and on a very busy one.
constexpr double kQuietSlackNs = 0.3e6;
constexpr double kBusySlackNs = 25e6;
// In a batch this long, the slack is small beside the tolerance.
constexpr double kAuditNs = 20e6;
// An honest worker on a busy machine fails short audits, so they grow until this much has failed.
constexpr double kMostFailedAuditsNs = 1e9;

double TargetNs(const v1::BenchControls& controls) {
  timespec tick = {};
  clock_getres(CLOCK_MONOTONIC, &tick);
  return std::max({kBatchNs, kClockTicksInBatch * static_cast<double>(tick.tv_nsec),
                   kMinRepeatMargin * static_cast<double>(controls.min_repeat_ns())});
}

bool ProvesClock(const Lap& lap) {
  return lap.outer_ns >= kAuditNs &&
         stats::ClocksAgree(lap.inner_ns(), lap.outer_ns, kQuietSlackNs);
}

}  // namespace

Sampler::Sampler(const v1::BenchControls& controls, double warmup_limit_ns)
    : controls_(controls),
      sizer_(TargetNs(controls)),
      warmup_(warmup_limit_ns),
      number_(std::max<uint64_t>(controls.number(), 1)) {}

absl::StatusOr<Lap> Sampler::Run(BoundFunction& function, std::optional<uint32_t> cpu) const {
  ipc::Batch batch;
  batch.set_times(number_);
  batch.set_cold_cache(controls_.cold_cache());
  if (cpu) batch.set_cpu(*cpu);
  return function.Time(batch);
}

absl::StatusOr<bool> Sampler::WarmUp(BoundFunction& function, double elapsed_ns) {
  FARCALL_ASSIGN_OR_RETURN(const Lap lap, Run(function));
  warmup_calls_ += lap.times;
  // Time that other processes took says nothing of whether the function is warm.
  const double share = lap.own_share();
  if (controls_.number() == 0 && !controls_.cold_cache()) {
    sizer_.Add(share * static_cast<double>(lap.reported.timed_ns()), lap.outer_ns);
    number_ = sizer_.number();
    if (!sizer_.settled()) return false;
  }
  return warmup_.Add(share * lap.call_ns(), share * lap.inner_ns(), elapsed_ns + lap.outer_ns);
}

// The first worker may have been slow to settle only because the machine was. One that catches up
// sooner shows how much the function itself needs.
absl::Status Sampler::WarmUpAgain(BoundFunction& function, std::span<const double> samples) {
  const double warm_ns = std::ranges::min(samples.last(std::min(samples.size(), kRecentSamples)));
  batches_to_rewarm_ = std::min(batches_to_rewarm_, warmup_.batches_to_settle());
  // A batch of one call is no longer than the inspected call, which has just run.
  for (size_t i = 0; i < batches_to_rewarm_ + (number_ > 1); ++i) {
    FARCALL_ASSIGN_OR_RETURN(const Lap lap, Run(function));
    if (lap.call_ns() > warm_ns * (1 + stats::kNearlySettled)) continue;
    batches_to_rewarm_ = i;
    break;
  }
  return absl::OkStatus();
}

absl::Status Sampler::Refill(BoundFunction& function) {
  return controls_.cold_cache() ? absl::OkStatus() : Run(function).status();
}

absl::StatusOr<Lap> Sampler::Sample(BoundFunction& function, std::optional<uint32_t> cpu) {
  const auto least_ns = static_cast<double>(controls_.min_repeat_ns());
  for (int doubts = 0;;) {
    FARCALL_ASSIGN_OR_RETURN(Lap lap, Run(function, cpu));
    const auto timed_ns = static_cast<double>(lap.reported.timed_ns());
    const double believed_ns =
        stats::BelievedNs(timed_ns, lap.outer_ns - static_cast<double>(lap.reported.untimed_ns()));
    if (timed_ns >= least_ns || number_ == stats::kMaxNumber || doubts == kMostDoubts) {
      clock_plausible_ |= stats::ClocksAgree(lap.inner_ns(), lap.outer_ns, kBusySlackNs);
      clock_proven_ |= ProvesClock(lap);
      return lap;
    }
    doubts = believed_ns >= least_ns ? doubts + 1 : 0;
    number_ =
        std::max(number_, stats::NumberToFill(kMinRepeatMargin * least_ns, number_, believed_ns));
  }
}

absl::Status Sampler::Audit(BoundFunction& function, bool thorough) {
  if (thorough ? clock_proven_ : clock_plausible_) return absl::OkStatus();
  ipc::Batch batch;
  batch.set_times(number_);
  double failed_ns = 0;
  for (int failures = 0;;) {
    FARCALL_ASSIGN_OR_RETURN(const Lap lap, function.Time(batch));
    if (ProvesClock(lap)) return absl::OkStatus();
    const bool at_limit = batch.times() == stats::kMaxNumber;
    if (lap.outer_ns >= kAuditNs) {
      failed_ns += lap.outer_ns;
      ++failures;
    }
    if (at_limit || (failures > 1 && failed_ns >= kMostFailedAuditsNs)) {
      return Failure(
          ErrorKind::kWrongResult,
          absl::StrFormat("%s: its worker reported %.3f ms for a batch that took %.3f ms "
                          "by the gateway's clock, so the timer is broken or was tampered with",
                          function.name(), lap.inner_ns() / 1e6, lap.outer_ns / 1e6));
    }
    batch.set_times(stats::NumberToFill(std::max(1.25 * kAuditNs, 2 * lap.outer_ns), batch.times(),
                                        lap.outer_ns));
  }
}

}  // namespace farcall::server
