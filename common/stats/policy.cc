#include "common/stats/policy.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/stats/summary.h"

namespace farcall::stats {
namespace {

// A very short batch is mostly the reading of the clock, so it is trusted only this far.
constexpr double kMaxGrowth = 30;
constexpr double kMostOuterOverInner = 8;
// A late wake-up can make one tiny batch look long, but hardly this many in a row.
constexpr int kSteadyBatches = 3;
// A frequency governor takes tens of milliseconds to answer a load, and times are flat until then.
constexpr double kShortestWarmupNs = 100e6;
constexpr size_t kMaxWarmupSamples = 4000;
constexpr double kSettledWithin = 0.01;
// A few rounds can agree with each other by luck.
constexpr size_t kFewestRoundsForLook = 10;
// Longer rounds spend less on renewal, and shorter ones see more placements.
constexpr double kSamplingOverRenewal = 1.5;
constexpr double kClockTolerance = 0.05;

}  // namespace

uint64_t NumberToFill(double target_ns, uint64_t number, double elapsed_ns) {
  const double growth = elapsed_ns > 0 ? std::min(target_ns / elapsed_ns, kMaxGrowth) : kMaxGrowth;
  return static_cast<uint64_t>(
      std::clamp<double>(std::ceil(static_cast<double>(number) * growth), 1, kMaxNumber));
}

double BelievedNs(double ran_ns, double outer_ns) {
  return std::max(ran_ns, outer_ns / kMostOuterOverInner);
}

void BatchSizer::Add(double ran_ns, double outer_ns) {
  const uint64_t wanted = NumberToFill(target_ns_, number_, BelievedNs(ran_ns, outer_ns));
  steady_batches_ = wanted <= 2 * number_ ? steady_batches_ + 1 : 0;
  settled_ |= 2 * ran_ns >= target_ns_ || steady_batches_ >= kSteadyBatches;
  // One long batch may have been interrupted, so it takes two to shrink the next.
  number_ = std::max(wanted, std::min(number_, std::exchange(last_wanted_, wanted)));
}

bool Warmup::Add(double call_ns, double busy_ns, double elapsed_ns) {
  samples_.push_back(call_ns);
  busy_ns_ += busy_ns;
  const bool at_limit = elapsed_ns >= limit_ns_ || samples_.size() >= kMaxWarmupSamples;
  const size_t quarter = samples_.size() / 4;
  if (quarter == 0) return at_limit;
  // The windows grow with the run, so that a slow slope is seen as well as a steep one.
  const Estimate earlier =
      EstimateMedian(std::span(samples_).subspan(quarter, quarter), kRatioConfidence);
  const Estimate latest = EstimateMedian(std::span(samples_).last(quarter), kRatioConfidence);
  // At first those two are so close that a little noise hides a slope, so the start counts too.
  const double before_ns = busy_ns_ < 2 * kShortestWarmupNs
                               ? std::max(earlier.value, Median(std::span(samples_).first(quarter)))
                               : earlier.value;
  const bool falling = latest.value < before_ns * (1 - kSettledWithin);
  // A doubt is reason enough to go on, but not to warn.
  cut_short_ =
      at_limit && quarter >= kFewestForRatio && latest.high < earlier.low * (1 - kSettledWithin);
  return at_limit || (!falling && busy_ns_ >= kShortestWarmupNs);
}

double Warmup::call_ns() const {
  return Median(std::span(samples_).last(std::max<size_t>(samples_.size() / 4, 1)));
}

size_t Warmup::batches_to_settle() const {
  if (samples_.empty()) return 0;
  const double near_ns = call_ns() * (1 + kNearlySettled);
  return std::ranges::find_if(samples_, [&](double ns) { return ns <= near_ns; }) -
         samples_.begin();
}

RoundPlanner::RoundPlanner(const Options& options)
    : options_(options),
      renewal_(options.most),
      cost_ns_(renewal_ == Renewal::kWorkers ? options.worker_ns : options.block_ns),
      latest_cost_ns_(cost_ns_) {
  FitBudget();
}

void RoundPlanner::AddCost(double ns) {
  cost_ns_ = std::min(ns, std::exchange(latest_cost_ns_, ns));
  FitBudget();
}

void RoundPlanner::FitBudget() {
  while (renewal_ != Renewal::kNothing &&
         kFewestForRatio *
                 (cost_ns_ + std::max(kSamplingOverRenewal * cost_ns_, options_.block_ns)) >
             options_.budget_ns) {
    renewal_ = renewal_ == Renewal::kWorkers ? Renewal::kTensors : Renewal::kNothing;
    // Even new tensors take a checked call of each side.
    cost_ns_ = latest_cost_ns_ = options_.block_ns;
  }
  if (renewal_ == Renewal::kNothing) cost_ns_ = 0;
}

size_t RoundPlanner::blocks() const {
  const double shortest_ns =
      std::min(options_.shortest_ns, options_.budget_ns / (2 * kFewestForRatio));
  const double blocks =
      std::max(shortest_ns, kSamplingOverRenewal * cost_ns_) / std::max(options_.block_ns, 1.0);
  return static_cast<size_t>(std::clamp<double>(std::round(blocks), 1, kMaxSamples));
}

bool StoppingRule::IsFull(size_t samples) const {
  return samples >= (options_.repeat != 0 ? options_.repeat : options_.most);
}

std::optional<Stop> StoppingRule::Check(size_t samples, size_t rounds, double elapsed_ns,
                                        absl::FunctionRef<bool()> is_good_enough) {
  if (options_.repeat != 0) return IsFull(samples) ? std::optional(Stop::kRepeat) : std::nullopt;
  if (rounds >= std::max(kFewestRoundsForLook, next_look_) && elapsed_ns >= options_.shortest_ns) {
    next_look_ = static_cast<size_t>(static_cast<double>(rounds) * options_.look_growth);
    if (is_good_enough()) return Stop::kPrecision;
  }
  if (elapsed_ns >= options_.budget_ns && samples >= options_.fewest) return Stop::kBudget;
  return IsFull(samples) ? std::optional(Stop::kSampleLimit) : std::nullopt;
}

double StoppingRule::Fraction(size_t samples, double elapsed_ns) const {
  if (options_.repeat == 0) return std::min(1.0, elapsed_ns / std::max(options_.budget_ns, 1.0));
  return static_cast<double>(samples) / static_cast<double>(options_.repeat);
}

bool IsPrecise(std::span<const double> samples, std::span<const double> net_samples,
               std::span<const size_t> round_ends, double precision) {
  const auto is_precise = [&](const Estimate& time) {
    return std::max(time.value - time.low, time.high - time.value) <= precision * time.value;
  };
  return is_precise(EstimateMedianOfRounds(samples, round_ends)) &&
         (CountSpikes(net_samples) == 0 ||
          is_precise(EstimateMean(net_samples, kMedianConfidence, round_ends)));
}

bool ClocksAgree(double reported_ns, double outer_ns, double slack_ns) {
  return std::abs(outer_ns - reported_ns) <= kClockTolerance * outer_ns + slack_ns;
}

}  // namespace farcall::stats
