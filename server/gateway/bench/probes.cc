#include "server/gateway/bench/probes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "common/stats/summary.h"

namespace farcall::server {
namespace {

// A difference counts if it shows in all of this many trials but one.
constexpr size_t kTrials = 8;
constexpr double kNotableRatio = 1.05;

// A longer call has more branches than a predictor can learn, or spends its time on other things.
// Nor can a predictor save more than this. A function that does so keeps its answers, which is for
// the Checker to judge.
constexpr double kLongestLearnableNs = 1e6;
// A predictor needs some calls to learn, and the clock needs some time.
constexpr double kFewestProbeCalls = 8;
constexpr double kProbeBatchNs = 1e6;

constexpr double kHarmlessRatio = 1.02;
constexpr size_t kMostPairsReplayed = 3;

// The median of the ratios that `trial` gives, if nearly all are notable. Otherwise it stops early.
absl::StatusOr<std::optional<double>> ConfirmRatio(
    absl::FunctionRef<absl::StatusOr<double>()> trial) {
  std::vector<double> ratios;
  for (int misses = 0; ratios.size() < kTrials;) {
    FARCALL_ASSIGN_OR_RETURN(ratios.emplace_back(), trial());
    if (ratios.back() < kNotableRatio && ++misses > 1) return std::nullopt;
  }
  return stats::Median(ratios);
}

// The time of a call in the second of two batches. A clock may stand still, so it is never 0.
absl::StatusOr<double> TimeWhenWarm(BoundFunction& function, uint64_t calls) {
  ipc::Batch batch;
  batch.set_times(calls);
  FARCALL_RETURN_IF_ERROR(function.Time(batch).status());
  FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, function.Time(batch));
  return std::max(measured.net_call_ns(), 1e-3);
}

// Two rounds in a row, between which the host has had little time to change.
struct RoundPair {
  double ratio;
  uint64_t slower;  // These two are their placements.
  uint64_t quicker;
};

// Those that differ most come first. Noise only slows a sample, so each round's quickest speaks.
std::vector<RoundPair> UnlikePairs(std::span<const double> samples, const Rounds& rounds) {
  std::vector<double> quickest;
  size_t begin = 0;
  for (const size_t end : rounds.ends) {
    quickest.push_back(std::max(std::ranges::min(samples.subspan(begin, end - begin)), 1e-3));
    begin = end;
  }
  std::vector<RoundPair> pairs;
  for (size_t i = 1; i < quickest.size(); ++i) {
    RoundPair pair = {quickest[i] / quickest[i - 1], rounds.placements[i],
                      rounds.placements[i - 1]};
    if (pair.ratio < 1) pair = {1 / pair.ratio, pair.quicker, pair.slower};
    if (pair.ratio >= kNotableRatio && pair.slower != pair.quicker) pairs.push_back(pair);
  }
  std::ranges::sort(pairs, std::greater(), &RoundPair::ratio);
  pairs.resize(std::min(pairs.size(), kMostPairsReplayed));
  return pairs;
}

}  // namespace

absl::StatusOr<bool> GainsFromRepeatedInputs(const Lineup& lineup, Side& side) {
  using enum BoundFunction::Shuffling;
  double elements = 0;
  for (const BoundFunction::Input& input : side.bound->inputs()) {
    if (input.may_be_shuffled) elements += static_cast<double>(input.original.size());
  }
  const double call_ns = side.sampler->warmup().call_ns();
  if (elements == 0 || call_ns > kLongestLearnableNs) return false;
  lineup.Shuffle(side, kOn);
  FARCALL_ASSIGN_OR_RETURN(const double fresh_ns, TimeWhenWarm(*side.bound, 1));
  lineup.Shuffle(side, kOff);
  if (fresh_ns > call_ns + kLongestLearnableNs) return false;
  const double step_ns = std::max(call_ns, fresh_ns) + stats::kShuffleNsPerElement * elements;
  const auto calls = static_cast<uint64_t>(std::max(kFewestProbeCalls, kProbeBatchNs / step_ns));
  const auto trial = [&]() -> absl::StatusOr<double> {
    lineup.Shuffle(side, kPretended);
    FARCALL_ASSIGN_OR_RETURN(const double repeated_ns, TimeWhenWarm(*side.bound, calls));
    lineup.Shuffle(side, kOn);
    FARCALL_ASSIGN_OR_RETURN(const double varied_ns, TimeWhenWarm(*side.bound, calls));
    return varied_ns / repeated_ns;
  };
  FARCALL_ASSIGN_OR_RETURN(const std::optional<double> ratio, ConfirmRatio(trial));
  lineup.Shuffle(side, kOff);
  return ratio.has_value();
}

absl::Status ShortenSamplesIfHarmless(Lineup& lineup, double sample_ns) {
  const auto would_change = [&](const Side& side) {
    return side.sampler->NumberFor(sample_ns) < side.sampler->number();
  };
  if (std::ranges::none_of(lineup.sides(), would_change)) return absl::OkStatus();
  // Of each side, the quickest call in a long sample and in a short one. Noise only slows a sample.
  std::map<const Side*, std::array<double, 2>> quickest;
  ipc::Batch batch;
  for (size_t block = 0; block < 4 * kTrials; ++block) {
    const bool is_short = block % 4 != 0;
    FARCALL_RETURN_IF_ERROR(lineup.ForEach([&](Side& side) {
      batch.set_times(is_short ? side.sampler->NumberFor(sample_ns) : side.sampler->number());
      FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, side.bound->Time(batch));
      batch.set_cpu(measured.reported.cpu());
      auto& times = quickest.try_emplace(&side, std::array{HUGE_VAL, HUGE_VAL}).first->second;
      times[is_short] = std::min(times[is_short], measured.call_ns());
      return absl::OkStatus();
    }));
  }
  for (const auto& [side, times] : quickest) {
    if (times[1] > kHarmlessRatio * times[0]) return absl::OkStatus();
  }
  for (Side& side : lineup.sides()) side.sampler->set_number(side.sampler->NumberFor(sample_ns));
  return absl::OkStatus();
}

absl::StatusOr<std::optional<double>> FindPlacementEffect(Lineup& lineup, const Rounds& rounds,
                                                          DeviceLease& lease, double deadline_ns) {
  Side& side = lineup.sides().front();
  const auto time_at = [&](uint64_t placement) -> absl::StatusOr<double> {
    FARCALL_RETURN_IF_ERROR(lineup.Renew(stats::Renewal::kTensors, placement));
    return TimeWhenWarm(*side.bound, (side.sampler->number() + 1) / 2);
  };
  for (const RoundPair& pair : UnlikePairs(side.sample_stats.net_samples(), rounds)) {
    const auto trial = [&]() -> absl::StatusOr<double> {
      if (lease.spent_ns() > deadline_ns) return 1;
      FARCALL_RETURN_IF_ERROR(lease.Share().status());
      FARCALL_ASSIGN_OR_RETURN(const double quicker_ns, time_at(pair.quicker));
      FARCALL_ASSIGN_OR_RETURN(const double slower_ns, time_at(pair.slower));
      return slower_ns / quicker_ns;
    };
    FARCALL_ASSIGN_OR_RETURN(const std::optional<double> ratio, ConfirmRatio(trial));
    if (ratio) return *ratio - 1;
  }
  return std::nullopt;
}

}  // namespace farcall::server
