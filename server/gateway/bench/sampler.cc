#include "server/gateway/bench/sampler.h"

#include <algorithm>
#include <ctime>

#include "absl/strings/str_format.h"
#include "common/stats/summary.h"

namespace farcall::server {
namespace {

constexpr double kClockTicksInBatch = 1000;
// A batch that aims at exactly min_repeat would fall short of it half of the time.
constexpr double kMinRepeatMargin = 1.2;
// When this many batches in a row are long by the gateway's clock alone, the audit takes over.
constexpr int kMostDoubts = 5;
constexpr size_t kRecentBatches = 25;
// A batch has stalled if it took this many times as long as usual, and this much longer. What Linux
// cannot see of the host, such as an interrupt or a hypervisor's work, seldom lasts so long.
constexpr double kStallOverMedian = 3;
constexpr double kShortestStallNs = 10e6;
// Shorter stalls may be the function's own if they come again, and take this share of the time.
constexpr double kNotableShareOfStalls = 0.05;
// The search for stalls takes the shorter time, or up to the longer if it can make this many calls
// in that. It ends when it has had its share of the budget.
constexpr double kShortestSearchNs = 200e6;
constexpr double kLongestSearchNs = 1.5e9;
constexpr uint64_t kCallsInSearch = 1100;
constexpr double kSearchShare = 0.25;
// In a longer call, cold caches and a cold predictor hardly show.
constexpr double kLongestColdCallNs = 10e6;
// What every batch spends on restoring a large tensor counts for this much at most when batches are
// sized. Otherwise they could not grow past the one call that finds the caches cold.
constexpr double kLongestPreparationNs = 4e6;

// What two messages and two wake-ups take on a quiet machine, and on a very busy one.
constexpr double kQuietSlackNs = 0.3e6;
constexpr double kBusySlackNs = 25e6;
// In a batch this long, the slack is small beside the tolerance.
constexpr double kAuditNs = 20e6;
// On a quiet machine, an audit this short agrees with no slack at all.
constexpr double kShortestAuditNs = 1e6;
// The gateway polls through one that short, or its own waking up would fail it.
constexpr int kPollsInAudit = 10;
// An honest worker on a busy machine fails short audits, so they grow until this much has failed.
constexpr double kMostFailedAuditsNs = 1e9;

double TargetNs(const v1::BenchControls& controls, double sample_ns) {
  timespec tick = {};
  clock_getres(CLOCK_MONOTONIC, &tick);
  return std::max({sample_ns, kClockTicksInBatch * static_cast<double>(tick.tv_nsec),
                   kMinRepeatMargin * static_cast<double>(controls.min_repeat_ns())});
}

bool ProvesClock(const BatchTimes& measured) {
  return measured.outer_ns >= kAuditNs &&
         stats::ClocksAgree(measured.inner_ns(), measured.outer_ns, kQuietSlackNs);
}

}  // namespace

Sampler::Sampler(const v1::BenchControls& controls, const Options& options)
    : controls_(controls),
      options_(options),
      sizer_(TargetNs(controls, options.sample_ns)),
      warmup_(options.budget_ns / 2),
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
  warmup_ns_ += measured.outer_ns;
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
  elapsed_ns += measured.outer_ns;
  has_settled_ |= warmup_.Add(share * measured.call_ns(), share * measured.inner_ns(), elapsed_ns);
  if (controls_.has_warmup_ns()) return warmup_ns_ >= static_cast<double>(controls_.warmup_ns());
  return has_settled_ && HasLookedForStalls(elapsed_ns);
}

bool Sampler::HasLookedForStalls(double elapsed_ns) const {
  if (!options_.looks_for_stalls) return true;
  const double longest_ns = kSearchShare * options_.budget_ns;
  if (elapsed_ns >= longest_ns) return true;
  if (warmup_ns_ < kShortestSearchNs) return false;
  const double needed_ns = warmup_ns_ / static_cast<double>(warmup_calls_) * kCallsInSearch;
  return warmup_calls_ >= kCallsInSearch || needed_ns > std::min(kLongestSearchNs, longest_ns);
}

// The first worker may have been slow to settle only because the machine was. One that catches up
// sooner shows that, and later ones then get no longer than it needed.
absl::Status Sampler::WarmUpAgain(BoundFunction& function, std::span<const double> samples,
                                  std::optional<uint32_t>& cpu) {
  const double warm_ns = stats::Median(samples.last(std::min(samples.size(), kRecentBatches)));
  batches_to_rewarm_ = std::min(batches_to_rewarm_, warmup_.batches_to_settle());
  // The inspected call has just run, and a batch of one long call would add little to that.
  const size_t batches = batches_to_rewarm_ + (number_ > 1 || warm_ns < kLongestColdCallNs);
  for (size_t i = 0; i < batches; ++i) {
    FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, Run(function, cpu));
    cpu = measured.reported.cpu();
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
                      measured.outer_ns / measured.times, measured.times, is_sample});
}

Stalls Sampler::FindStalls() const {
  std::vector<double> samples;
  for (const PastBatch& batch : history_) {
    if (batch.is_sample) samples.push_back(batch.call_ns);
  }
  const double usual_ns = samples.empty() ? warmup_.call_ns() : stats::Median(samples);
  Stalls stalls;
  size_t count = 0;
  double stalled_ns = 0;
  double total_ns = 0;
  bool has_started = false;
  for (const PastBatch& batch : history_) {
    const bool is_slow = batch.call_ns > kStallOverMedian * usual_ns;
    has_started |= !is_slow;
    if (!has_started) continue;
    total_ns += batch.call_ns * static_cast<double>(batch.times);
    if (!is_slow) continue;
    const double stall_ns = (batch.call_ns - usual_ns) * static_cast<double>(batch.times);
    ++count;
    stalled_ns += stall_ns;
    if (stall_ns < kShortestStallNs) continue;
    double& longest_ns = batch.is_sample ? stalls.longest_sampled_ns : stalls.longest_unsampled_ns;
    longest_ns = std::max(longest_ns, stall_ns);
    stalls.may_recur = true;
  }
  stalls.may_recur |= count > 1 && stalled_ns > kNotableShareOfStalls * total_ns;
  return stalls;
}

uint64_t Sampler::NumberFor(double sample_ns) const {
  return stats::NumberToFill(TargetNs(controls_, sample_ns), number_,
                             TargetNs(controls_, options_.sample_ns));
}

double Sampler::BatchNs() const {
  std::vector<double> recent;
  for (const PastBatch& batch :
       std::span(history_).last(std::min(history_.size(), kRecentBatches))) {
    if (2 * batch.times >= history_.back().times) recent.push_back(batch.outer_call_ns);
  }
  return stats::Median(recent) * static_cast<double>(number_);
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
    FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, function.Time(batch, kPollsInAudit));
    Remember(measured, /*is_sample=*/false);
    if (ProvesClock(measured) || (measured.outer_ns >= kShortestAuditNs &&
                                  stats::ClocksAgree(measured.inner_ns(), measured.outer_ns, 0))) {
      return absl::OkStatus();
    }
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
    batch.set_times(stats::NumberToFill(std::max(1.25 * kShortestAuditNs, 2 * measured.outer_ns),
                                        batch.times(), measured.outer_ns));
  }
}

}  // namespace farcall::server
