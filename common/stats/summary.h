// What a run of samples says: its median and mean, how sure those are, and how two runs compare.
//
// Every function needs at least one sample, in the order taken. Any thread may call them.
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
inline constexpr double kDefaultMargin = 0.01;

struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

// How many standard errors an interval reaches on each side, by Student's distribution.
double StudentQuantile(size_t degrees, double confidence);

// Interpolates between ranks, as NumPy does by default.
double Quantile(std::span<const double> sorted, double fraction);
double Median(std::span<const double> samples);

// The interval comes from ranks, so it assumes no distribution. If neighbouring samples resemble
// each other, as they do when the machine drifts, they hold less information, and it is wider to
// match.
Estimate EstimateMedian(std::span<const double> samples, double confidence);

// `round_ends` cuts the samples into rounds. The samples of one round share a bias, such as where
// their memory lies. The interval is meant to cover the next run, so it is also at least as wide as
// Student's interval for the medians of a few long stretches of rounds.
Estimate EstimateMedianOfRounds(std::span<const double> samples,
                                std::span<const size_t> round_ends);

// Single times are too skewed for an interval, so it comes from the means of groups of them.
// The groups are those stretches or, with only one round, up to 20 runs of consecutive samples.
Estimate EstimateMean(std::span<const double> samples, double confidence,
                      std::span<const size_t> round_ends = {});

// How often the times jump to several times their median. Slow samples in a row count once.
size_t CountSpikes(std::span<const double> samples);
double MeanWithoutSpikes(std::span<const double> samples);

struct Summary {
  Estimate median;
  double mean = 0;
  double iqr = 0;
  uint64_t outliers = 0;  // Tukey's "far out": more than 3 IQRs outside the quartiles.
  // The last third's median over the first third's, less 1. Zero if chance could explain it.
  double drift = 0;
};

Summary Summarize(std::span<const double> samples, std::span<const size_t> round_ends = {});

struct RatioOptions {
  double confidence = kRatioConfidence;
  // The interval then holds at every round at once, so it stays valid whenever sampling stops.
  bool is_sequential = false;
};

// B's mean over A's, from samples taken in pairs. The interval comes from how the rounds differ or,
// with too few rounds, from up to 20 runs of consecutive samples.
Estimate EstimateRatio(std::span<const double> a, std::span<const double> b,
                       std::span<const size_t> round_ends = {}, RatioOptions options = {});

// In the order of bench.proto.
enum class Verdict { kInconclusive, kSame, kFaster, kSlower };

Verdict Judge(const Estimate& ratio, double margin = kDefaultMargin);

// Whether more samples would hardly change that verdict. A difference that is sure, but seems to be
// within the margin, may yet turn out to be kSame.
bool IsDecided(const Estimate& ratio, double margin);

}  // namespace farcall::stats

#endif  // FARCALL_COMMON_STATS_SUMMARY_H_
