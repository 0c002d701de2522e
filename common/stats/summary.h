// What a run of samples says: its median, how sure that is, and how two runs compare.
//
// Times are skewed and have long tails, so everything here rests on ranks and assumes no
// distribution. Every function needs at least one sample.
#ifndef FARCALL_COMMON_STATS_SUMMARY_H_
#define FARCALL_COMMON_STATS_SUMMARY_H_

#include <cstdint>
#include <span>

namespace farcall::stats {

inline constexpr double kMedianConfidence = 0.95;
inline constexpr double kRatioConfidence = 0.99;
// With fewer samples, even their whole range covers the median less often than that.
inline constexpr size_t kFewestForMedian = 6;
inline constexpr size_t kFewestForRatio = 8;
// Differences this small come and go with the layout of code and memory.
inline constexpr double kSameWithin = 0.01;

struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

// Interpolates between ranks, as NumPy does by default.
double Quantile(std::span<const double> sorted, double fraction);
double Median(std::span<const double> samples);

// `samples` are in the order taken. If neighbours resemble each other, as they do when the machine
// drifts, they hold less information, and the interval is wider to match.
Estimate EstimateMedian(std::span<const double> samples, double confidence);

struct Summary {
  Estimate median;
  double mean = 0;
  double iqr = 0;
  uint64_t outliers = 0;  // Tukey's "far out": more than 3 IQRs outside the quartiles.
  // The last third's median over the first third's, less 1. Zero if chance could explain it.
  double drift = 0;
};

Summary Summarize(std::span<const double> samples);

// B's time over A's, from samples taken in pairs. `round_ends` cuts the pairs into rounds. The
// pairs of one round share a bias, such as where their memory lies, so each round counts only once.
// With too few rounds for an interval, each pair counts.
Estimate EstimateRatio(std::span<const double> a, std::span<const double> b,
                       std::span<const size_t> round_ends = {});

// In the order of bench.proto.
enum class Verdict { kInconclusive, kSame, kFaster, kSlower };

Verdict Judge(const Estimate& ratio);

}  // namespace farcall::stats

#endif  // FARCALL_COMMON_STATS_SUMMARY_H_
