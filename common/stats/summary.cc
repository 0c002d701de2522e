#include "common/stats/summary.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace farcall::stats {
namespace {

constexpr double kFarOut = 3;
// Below this, an estimate of correlation is mostly noise.
constexpr size_t kFewestForCorrelation = 24;
// A clock may read the same before and after a sample, and a ratio must still be finite.
constexpr double kShortestTime = 1e-3;
constexpr size_t kMostGroups = 20;
// A host's speed wanders on every scale of time, so whole runs differ about as much as this many
// long stretches of one run do.
constexpr size_t kStretches = 5;
// In logarithms. An interval that says nothing must still be finite.
constexpr double kLongestReach = 20;
// A busy neighbour on the same core or a lower clock can double a time, but seldom triples it.
constexpr double kSpikeOverMedian = 3;

std::vector<double> Sorted(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::sort(sorted.begin(), sorted.end());
  return sorted;
}

// How many samples to leave out at each end: the largest k for which k or fewer heads in n tosses
// have a chance of `tail` at most.
size_t RanksToSkip(size_t n, double tail) {
  double log_chance = -static_cast<double>(n) * std::log(2.0);
  double total = 0;
  for (size_t k = 0;; ++k) {
    total += std::exp(log_chance);
    if (total > tail) return std::max<size_t>(k, 1) - 1;
    log_chance += std::log(static_cast<double>(n - k) / static_cast<double>(k + 1));
  }
}

// By what factor serial correlation raises the variance of the count of samples below the median.
// This is the method of overlapping batch means, with batches of n^(2/3) samples: long enough to
// see a slow drift.
double VarianceFactor(std::span<const double> samples, double median) {
  const size_t n = samples.size();
  if (n < kFewestForCorrelation) return 1;
  std::vector<double> sums = {0};
  for (const double sample : samples) {
    sums.push_back(sums.back() + (sample > median) - (sample < median));
  }
  const auto count = static_cast<double>(n);
  const double length = std::floor(std::pow(count, 2.0 / 3));
  const auto step = static_cast<size_t>(length);
  double squares = 0;
  for (size_t i = step; i <= n; ++i) {
    squares += std::pow(sums[i] - sums[i - step] - length * sums[n] / count, 2);
  }
  const double factor = squares * count / (length * (count - length + 1) * (count - length));
  // The estimate is itself uncertain. This is, to first order, Student's allowance for that.
  const double degrees_of_freedom = 1.5 * (count / length - 1);
  return std::max(1.0, factor * (1 + 3 / degrees_of_freedom));
}

double Drift(std::span<const double> samples) {
  const size_t third = samples.size() / 3;
  if (third < kFewestForRatio) return 0;
  const Estimate first = EstimateMedian(samples.first(third), kRatioConfidence);
  const Estimate last = EstimateMedian(samples.last(third), kRatioConfidence);
  if (first.low <= last.high && last.low <= first.high) return 0;
  return last.value / std::max(first.value, kShortestTime) - 1;
}

// The chance that Student's t lies within sqrt(degrees) * tan(angle) of zero. For whole degrees of
// freedom it is a finite series in the angle's cosine.
double StudentCoverage(size_t degrees, double angle) {
  const bool is_odd = degrees % 2 == 1;
  const double cosine = std::cos(angle);
  double sum = 0;
  double term = is_odd ? cosine : 1;
  for (size_t power = is_odd ? 1 : 0; power + 2 <= degrees; power += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  return is_odd ? (angle + std::sin(angle) * sum) * 2 / std::numbers::pi : std::sin(angle) * sum;
}

// What takes the place of Student's quantile if the interval is to hold at all counts at once. This
// is Lai's confidence sequence. Mix the likelihood ratio of the t-statistic over effects that are
// normal with a deviation of 1. The mixture is a martingale, so by Ville's inequality it ever
// reaches 1 / (1 - confidence) with a chance of 1 - confidence at most. This solves that for t.
double SequentialQuantile(size_t degrees, double confidence) {
  const auto count = static_cast<double>(degrees + 1);
  const double bound = std::pow(std::sqrt(1 + count) / (1 - confidence), 2 / count);
  if (bound >= 1 + count) return HUGE_VAL;
  return std::sqrt((count - 1) * (bound - 1) / (1 - bound / (1 + count)));
}

// The ends of up to `groups` runs of consecutive items, of nearly one length.
std::vector<size_t> EvenEnds(size_t items, size_t groups) {
  std::vector<size_t> ends(std::min(items, groups));
  for (size_t i = 0; i < ends.size(); ++i) ends[i] = items * (i + 1) / ends.size();
  return ends;
}

std::vector<size_t> StretchEnds(std::span<const size_t> round_ends) {
  std::vector<size_t> ends = EvenEnds(round_ends.size(), kStretches);
  for (size_t& end : ends) end = round_ends[end - 1];
  return ends;
}

std::vector<double> GroupTotals(std::span<const double> samples, std::span<const size_t> ends) {
  std::vector<double> totals;
  size_t begin = 0;
  for (const size_t end : ends) {
    const std::span<const double> group = samples.subspan(begin, end - begin);
    totals.push_back(std::max(std::accumulate(group.begin(), group.end(), 0.0), kShortestTime));
    begin = end;
  }
  return totals;
}

double SumOfSquaredDeviations(const std::vector<double>& numbers) {
  const double center =
      std::accumulate(numbers.begin(), numbers.end(), 0.0) / static_cast<double>(numbers.size());
  double squares = 0;
  for (const double number : numbers) squares += (number - center) * (number - center);
  return squares;
}

std::vector<double> LogMedians(std::span<const double> samples, std::span<const size_t> ends) {
  std::vector<double> logs;
  size_t begin = 0;
  for (const size_t end : ends) {
    logs.push_back(std::log(std::max(Median(samples.subspan(begin, end - begin)), kShortestTime)));
    begin = end;
  }
  return logs;
}

// Half the mean square of the step from the first half of a round to the second. Both have one
// placement, so that is the host's doing.
double VarianceWithinRounds(std::span<const double> samples, std::span<const size_t> round_ends) {
  double squares = 0;
  size_t begin = 0;
  for (const size_t end : round_ends) {
    const std::span<const double> round = samples.subspan(begin, end - begin);
    begin = end;
    if (round.size() < 2) continue;
    const std::vector<double> halves = LogMedians(round, EvenEnds(round.size(), 2));
    squares += std::pow(halves[1] - halves[0], 2);
  }
  return squares / static_cast<double>(round_ends.size()) / 2;
}

// The variance that a stretch's median would have if the host stayed as it is, and only the rounds
// differed. It comes from the steps between neighbours, less what the host adds to those.
double ScatterOfStretch(std::span<const double> samples, std::span<const size_t> round_ends) {
  if (round_ends.size() < 2 * kStretches) return HUGE_VAL;
  const std::vector<double> rounds = LogMedians(samples, round_ends);
  double squares = 0;
  for (size_t i = 1; i < rounds.size(); ++i) squares += std::pow(rounds[i] - rounds[i - 1], 2);
  const auto count = static_cast<double>(rounds.size());
  const double of_round =
      std::max(0.0, squares / (count - 1) / 2 - VarianceWithinRounds(samples, round_ends));
  // A median has this much more variance than a mean.
  return std::numbers::pi / 2 * of_round / (count / kStretches);
}

// The sum of `above` over the sum of `below`. The interval is the jackknife's: it comes from how
// the quotient moves as each group is left out. It is taken in logarithms, so that it stays above
// zero, and swapping the two gives exactly the reciprocal.
Estimate EstimateQuotient(const std::vector<double>& above, const std::vector<double>& below,
                          RatioOptions options) {
  const double top = std::accumulate(above.begin(), above.end(), 0.0);
  const double bottom = std::accumulate(below.begin(), below.end(), 0.0);
  const double quotient = top / bottom;
  if (above.size() == 1) return {quotient, quotient, quotient};
  std::vector<double> logs;
  logs.reserve(above.size());
  for (size_t i = 0; i < above.size(); ++i) {
    logs.push_back(std::log(std::max(top - above[i], kShortestTime) /
                            std::max(bottom - below[i], kShortestTime)));
  }
  const auto count = static_cast<double>(logs.size());
  const double quantile = (options.is_sequential ? SequentialQuantile : StudentQuantile)(
      logs.size() - 1, options.confidence);
  const double error = std::sqrt(SumOfSquaredDeviations(logs) * (count - 1) / count);
  const double reach =
      std::isinf(quantile) ? kLongestReach : std::min(quantile * error, kLongestReach);
  return {quotient, quotient * std::exp(-reach), quotient * std::exp(reach)};
}

}  // namespace

double StudentQuantile(size_t degrees, double confidence) {
  double low = 0;
  double high = std::numbers::pi / 2;
  while (high - low > 1e-9) {
    const double middle = (low + high) / 2;
    (StudentCoverage(degrees, middle) < confidence ? low : high) = middle;
  }
  return std::sqrt(static_cast<double>(degrees)) * std::tan(high);
}

double Quantile(std::span<const double> sorted, double fraction) {
  const double rank = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   rank - std::floor(rank));
}

double Median(std::span<const double> samples) { return Quantile(Sorted(samples), 0.5); }

Estimate EstimateMedian(std::span<const double> samples, double confidence) {
  const std::vector<double> sorted = Sorted(samples);
  const double median = Quantile(sorted, 0.5);
  const double middle = static_cast<double>(sorted.size() - 1) / 2;
  const double reach =
      middle - static_cast<double>(RanksToSkip(sorted.size(), (1 - confidence) / 2));
  const auto skip = static_cast<size_t>(
      std::max(0.0, middle - reach * std::sqrt(VarianceFactor(samples, median))));
  return {median, sorted[skip], sorted[sorted.size() - 1 - skip]};
}

Estimate EstimateMedianOfRounds(std::span<const double> samples,
                                std::span<const size_t> round_ends) {
  const Estimate median = EstimateMedian(samples, kMedianConfidence);
  if (round_ends.size() < 2) return median;
  const std::vector<double> stretches = LogMedians(samples, StretchEnds(round_ends));
  const auto count = static_cast<double>(stretches.size());
  const double variance = SumOfSquaredDeviations(stretches) / (count - 1);
  const double scatter = std::min(variance, ScatterOfStretch(samples, round_ends));
  // The scatter averages out over a run. The rest is the host's wander, and the next run has its
  // own.
  const double factor = std::exp(StudentQuantile(stretches.size() - 1, kMedianConfidence) *
                                 std::sqrt(scatter / count + variance - scatter));
  return {median.value, std::min(median.low, median.value / factor),
          std::max(median.high, median.value * factor)};
}

Estimate EstimateMean(std::span<const double> samples, double confidence,
                      std::span<const size_t> round_ends) {
  const std::vector<size_t> ends =
      round_ends.size() < 2 ? EvenEnds(samples.size(), kMostGroups) : StretchEnds(round_ends);
  return EstimateQuotient(GroupTotals(samples, ends),
                          GroupTotals(std::vector(samples.size(), 1.0), ends), {confidence});
}

size_t CountSpikes(std::span<const double> samples) {
  const double limit = kSpikeOverMedian * Median(samples);
  size_t spikes = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    spikes += samples[i] > limit && (i == 0 || samples[i - 1] <= limit);
  }
  return spikes;
}

double MeanWithoutSpikes(std::span<const double> samples) {
  const double limit = kSpikeOverMedian * Median(samples);
  std::vector<double> usual(samples.begin(), samples.end());
  std::erase_if(usual, [limit](double sample) { return sample > limit; });
  return std::accumulate(usual.begin(), usual.end(), 0.0) / static_cast<double>(usual.size());
}

Summary Summarize(std::span<const double> samples, std::span<const size_t> round_ends) {
  const std::vector<double> sorted = Sorted(samples);
  const double first = Quantile(sorted, 0.25);
  const double third = Quantile(sorted, 0.75);
  const double iqr = third - first;
  const auto is_outlier = [&](double sample) {
    return sample < first - kFarOut * iqr || sample > third + kFarOut * iqr;
  };
  return {
      .median = EstimateMedianOfRounds(samples, round_ends),
      .mean =
          std::accumulate(sorted.begin(), sorted.end(), 0.0) / static_cast<double>(sorted.size()),
      .iqr = iqr,
      .outliers = static_cast<uint64_t>(std::count_if(sorted.begin(), sorted.end(), is_outlier)),
      .drift = Drift(samples),
  };
}

Estimate EstimateRatio(std::span<const double> a, std::span<const double> b,
                       std::span<const size_t> round_ends, RatioOptions options) {
  const std::vector<size_t> even_ends = EvenEnds(a.size(), kMostGroups);
  if (round_ends.size() < kFewestForRatio) round_ends = even_ends;
  return EstimateQuotient(GroupTotals(b, round_ends), GroupTotals(a, round_ends), options);
}

Verdict Judge(const Estimate& ratio, double margin) {
  if (ratio.low >= 1 - margin && ratio.high <= 1 + margin) return Verdict::kSame;
  if (ratio.high < 1) return Verdict::kFaster;
  return ratio.low > 1 ? Verdict::kSlower : Verdict::kInconclusive;
}

bool IsDecided(const Estimate& ratio, double margin) {
  const Verdict verdict = Judge(ratio, margin);
  return verdict == Verdict::kSame ||
         (verdict != Verdict::kInconclusive && std::abs(ratio.value - 1) > margin);
}

}  // namespace farcall::stats
