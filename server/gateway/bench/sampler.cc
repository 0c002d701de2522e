#include "server/gateway/bench/sampler.h"

#include <algorithm>
#include <ctime>

#include "absl/strings/str_format.h"
#include "common/stats/summary.h"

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
// A batch has stalled if it took this many times as long as usual, and this much longer. What Linux
// cannot see of the host, such as an interrupt or a hypervisor's work, seldom lasts so long.
constexpr double kStallOverMedian = 3;
constexpr double kShortestStallNs = 10e6;
// What every batch spends on restoring a large tensor counts for this much at most when batches are
// sized. Otherwise they could not grow past the one call that finds the caches cold.
constexpr double kLongestPreparationNs = 4e6;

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

bool ProvesClock(const BatchTimes& measured) {
  return measured.outer_ns >= kAuditNs &&
         stats::ClocksAgree(measured.inner_ns(), measured.outer_ns, kQuietSlackNs);
}

}  // namespace

Sampler::Sampler(const v1::BenchControls& controls, double warmup_limit_ns)
    : controls_(controls),
      sizer_(TargetNs(controls)),
      warmup_(warmup_limit_ns),
      number_(std::max<uint64_t>(controls.number(), 1)) {}

absl::StatusOr<BatchTimes> Sampler::Run(BoundFunction& function,
                                        std::optional<uint32_t> cpu) const {
  ipc::Batch batch;
  batch.set_times(number_);
  batch.set_cold_cache(controls_.cold_cache());
  if (cpu) batch.set_cpu(*cpu);
  return function.Time(batch);
}

absl::StatusOr<bool> Sampler::WarmUp(BoundFunction& function, double elapsed_ns) {
  FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, Run(function));
  Remember(measured, /*is_sample=*/false);
  warmup_calls_ += measured.times;
  // Time that other processes took says nothing of whether the function is warm.
  const double share = measured.own_share();
  if (controls_.number() == 0 && !controls_.cold_cache()) {
    least_untimed_ns_ =
        std::min(least_untimed_ns_, static_cast<double>(measured.reported.untimed_ns()));
    const double discount = std::max(1.0, least_untimed_ns_ / kLongestPreparationNs);
    sizer_.Add(share * static_cast<double>(measured.reported.timed_ns()),
               measured.outer_ns / discount);
    number_ = sizer_.number();
    if (!sizer_.settled()) return false;
  }
  return warmup_.Add(share * measured.call_ns(), share * measured.inner_ns(),
                     elapsed_ns + measured.outer_ns);
}

// The first worker may have been slow to settle only because the machine was. One that catches up
// sooner shows how much the function itself needs.
absl::Status Sampler::WarmUpAgain(BoundFunction& function, std::span<const double> samples) {
  const double warm_ns = std::ranges::min(samples.last(std::min(samples.size(), kRecentSamples)));
  batches_to_rewarm_ = std::min(batches_to_rewarm_, warmup_.batches_to_settle());
  // A batch of one call is no longer than the inspected call, which has just run.
  for (size_t i = 0; i < batches_to_rewarm_ + (number_ > 1); ++i) {
    FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, Run(function));
    if (measured.call_ns() > warm_ns * (1 + stats::kNearlySettled)) continue;
    batches_to_rewarm_ = i;
    break;
  }
  return absl::OkStatus();
}

absl::Status Sampler::Refill(BoundFunction& function) {
  if (controls_.cold_cache()) return absl::OkStatus();
  FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, Run(function));
  Remember(measured, /*is_sample=*/false);
  return absl::OkStatus();
}

void Sampler::Remember(const BatchTimes& measured, bool is_sample) {
  const ipc::Lap& reported = measured.reported;
  const uint64_t lost_ns =
      std::min(reported.timed_ns(), std::max(reported.noise_ns(), reported.wait_ns()));
  history_.push_back({static_cast<double>(reported.timed_ns() - lost_ns) / measured.times,
                      measured.times, is_sample});
}

LongestStalls Sampler::FindStalls() const {
  std::vector<double> samples;
  for (const PastBatch& batch : history_) {
    if (batch.is_sample) samples.push_back(batch.call_ns);
  }
  const double usual_ns = stats::Median(samples);
  LongestStalls stalls;
  bool has_started = false;
  for (const auto& [call_ns, times, is_sample] : history_) {
    const bool is_slow = call_ns > kStallOverMedian * usual_ns;
    has_started |= !is_slow;
    const double stall_ns = (call_ns - usual_ns) * static_cast<double>(times);
    if (!has_started || !is_slow || stall_ns < kShortestStallNs) continue;
    double& longest_ns = is_sample ? stalls.sampled_ns : stalls.unsampled_ns;
    longest_ns = std::max(longest_ns, stall_ns);
  }
  return stalls;
}

absl::StatusOr<BatchTimes> Sampler::Sample(BoundFunction& function, std::optional<uint32_t> cpu) {
  const auto least_ns = static_cast<double>(controls_.min_repeat_ns());
  for (int doubts = 0;;) {
    FARCALL_ASSIGN_OR_RETURN(BatchTimes measured, Run(function, cpu));
    const auto timed_ns = static_cast<double>(measured.reported.timed_ns());
    const double believed_ns = stats::BelievedNs(
        timed_ns, measured.outer_ns - static_cast<double>(measured.reported.untimed_ns()));
    if (timed_ns >= least_ns || number_ == stats::kMaxNumber || doubts == kMostDoubts) {
      clock_plausible_ |= stats::ClocksAgree(measured.inner_ns(), measured.outer_ns, kBusySlackNs);
      clock_proven_ |= ProvesClock(measured);
      Remember(measured, /*is_sample=*/true);
      return measured;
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
    FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, function.Time(batch));
    Remember(measured, /*is_sample=*/false);
    if (ProvesClock(measured)) return absl::OkStatus();
    const bool at_limit = batch.times() == stats::kMaxNumber;
    if (measured.outer_ns >= kAuditNs) {
      failed_ns += measured.outer_ns;
      ++failures;
    }
    if (at_limit || (failures > 1 && failed_ns >= kMostFailedAuditsNs)) {
      return Failure(
          ErrorKind::kWrongResult,
          absl::StrFormat("%s: its worker reported %.3f ms for a batch that took %.3f ms "
                          "by the gateway's clock, so the timer is broken or was tampered with",
                          function.name(), measured.inner_ns() / 1e6, measured.outer_ns / 1e6));
    }
    batch.set_times(stats::NumberToFill(std::max(1.25 * kAuditNs, 2 * measured.outer_ns),
                                        batch.times(), measured.outer_ns));
  }
}

}  // namespace farcall::server
