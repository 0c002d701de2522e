#include "common/stats/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace farcall::stats {
namespace {

constexpr double kFarOut = 3;
// Below this, an estimate of correlation is mostly noise.
constexpr size_t kFewestForCorrelation = 24;
// A clock may read the same before and after a sample, and a ratio must still be finite.
constexpr double kShortestTime = 1e-3;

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
  // In logarithms, so that swapping the sides gives exactly the reciprocal.
  std::vector<double> logs;
  for (size_t i = 0; i < a.size(); ++i) {
    logs.push_back(std::log(std::max(b[i], kShortestTime) / std::max(a[i], kShortestTime)));
  }
  if (round_ends.size() >= kFewestForRatio) {
    std::vector<double> rounds;
    size_t begin = 0;
    for (const size_t end : round_ends) {
      rounds.push_back(Median(std::span(logs).subspan(begin, end - begin)));
      begin = end;
    }
    logs = std::move(rounds);
  }
  const Estimate log = EstimateMedian(logs, kRatioConfidence);
  return {std::exp(log.value), std::exp(log.low), std::exp(log.high)};
}

Verdict Judge(const Estimate& ratio) {
  if (ratio.low >= 1 - kSameWithin && ratio.high <= 1 + kSameWithin) return Verdict::kSame;
  if (ratio.high < 1) return Verdict::kFaster;
  return ratio.low > 1 ? Verdict::kSlower : Verdict::kInconclusive;
}

}  // namespace farcall::stats
