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

double StudentQuantile(size_t degrees, double confidence) {
  double low = 0;
  double high = std::numbers::pi / 2;
  while (high - low > 1e-9) {
    const double middle = (low + high) / 2;
    (StudentCoverage(degrees, middle) < confidence ? low : high) = middle;
  }
  return std::sqrt(static_cast<double>(degrees)) * std::tan(high);
}

// What each group adds to the total. See EstimateMean.
std::vector<double> GroupTotals(std::span<const double> samples,
                                std::span<const size_t> round_ends) {
  const bool by_round = round_ends.size() >= kFewestForRatio;
  const size_t count = by_round ? round_ends.size() : std::min(samples.size(), kMostGroups);
  std::vector<double> totals;
  for (size_t begin = 0; totals.size() < count;) {
    const size_t end =
        by_round ? round_ends[totals.size()] : samples.size() * (totals.size() + 1) / count;
    const double sum = std::accumulate(samples.begin() + begin, samples.begin() + end, 0.0);
    totals.push_back(
        std::max(by_round ? sum / static_cast<double>(end - begin) : sum, kShortestTime));
    begin = end;
  }
  return totals;
}

// The sum of `above` over the sum of `below`. The interval is the jackknife's: it comes from how
// the quotient moves as each group is left out. It is taken in logarithms, so that it stays above
// zero, and swapping the two gives exactly the reciprocal.
Estimate EstimateQuotient(const std::vector<double>& above, const std::vector<double>& below,
                          double confidence) {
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
  const double center = std::accumulate(logs.begin(), logs.end(), 0.0) / count;
  double squares = 0;
  for (const double log : logs) squares += (log - center) * (log - center);
  const double reach =
      StudentQuantile(logs.size() - 1, confidence) * std::sqrt(squares * (count - 1) / count);
  return {quotient, quotient * std::exp(-reach), quotient * std::exp(reach)};
}

}  // namespace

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

Estimate EstimateMean(std::span<const double> samples, double confidence,
                      std::span<const size_t> round_ends) {
  return EstimateQuotient(GroupTotals(samples, round_ends),
                          GroupTotals(std::vector(samples.size(), 1.0), round_ends), confidence);
}

size_t CountSpikes(std::span<const double> samples) {
  const double limit = kSpikeOverMedian * Median(samples);
  size_t spikes = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    spikes += samples[i] > limit && (i == 0 || samples[i - 1] <= limit);
  }
  return spikes;
}

Summary Summarize(std::span<const double> samples) {
  const std::vector<double> sorted = Sorted(samples);
  const double first = Quantile(sorted, 0.25);
  const double third = Quantile(sorted, 0.75);
  const double iqr = third - first;
  const auto is_outlier = [&](double sample) {
    return sample < first - kFarOut * iqr || sample > third + kFarOut * iqr;
  };
  return {
      .median = EstimateMedian(samples, kMedianConfidence),
      .mean =
          std::accumulate(sorted.begin(), sorted.end(), 0.0) / static_cast<double>(sorted.size()),
      .iqr = iqr,
      .outliers = static_cast<uint64_t>(std::count_if(sorted.begin(), sorted.end(), is_outlier)),
      .drift = Drift(samples),
  };
}

Estimate EstimateRatio(std::span<const double> a, std::span<const double> b,
                       std::span<const size_t> round_ends) {
  return EstimateQuotient(GroupTotals(b, round_ends), GroupTotals(a, round_ends), kRatioConfidence);
}

Verdict Judge(const Estimate& ratio) {
  if (ratio.low >= 1 - kSameWithin && ratio.high <= 1 + kSameWithin) return Verdict::kSame;
  if (ratio.high < 1) return Verdict::kFaster;
  return ratio.low > 1 ? Verdict::kSlower : Verdict::kInconclusive;
}

}  // namespace farcall::stats
