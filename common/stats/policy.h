// The decisions of a benchmark: how many calls make a sample, when it is warm, when to stop, and
// whether its times can be believed. None of them reads a clock. Each is told what happened, in
// nanoseconds, so they can be tested without one. A benchmark owns its policies, and none is
// thread-safe.
#ifndef FARCALL_COMMON_STATS_POLICY_H_
#define FARCALL_COMMON_STATS_POLICY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace farcall::stats {

// These end a benchmark even if the clock stands still. The samples also fit in one message.
inline constexpr uint64_t kMaxNumber = 1'000'000'000;
inline constexpr uint64_t kMaxSamples = 100'000;
// A call that is within this fraction of its settled time counts as warm.
inline constexpr double kNearlySettled = 0.05;

// How many calls would fill `target_ns`, given that `number` took `elapsed_ns`. From 1 to
// kMaxNumber.
uint64_t NumberToFill(double target_ns, uint64_t number, double elapsed_ns);

// Finds how many calls make a batch last `target_ns`, from one batch after another.
class BatchSizer {
 public:
  explicit BatchSizer(double target_ns) : target_ns_(target_ns) {}

  // A batch of number() calls ran for `ran_ns` by the worker's clock, which may be broken. By the
  // gateway's it took `outer_ns`, which includes the delays of a busy machine.
  void Add(double ran_ns, double outer_ns);
  uint64_t number() const { return number_; }
  // Whether batches have stopped growing.
  bool settled() const { return settled_; }

 private:
  double target_ns_;
  uint64_t number_ = 1;
  uint64_t last_wanted_ = 1;
  int steady_batches_ = 0;
  bool settled_ = false;
};

// The length to assume for a batch, from the two times that BatchSizer::Add takes. It is the
// worker's time, unless that is only a small part of the gateway's. Otherwise a stopped clock, or a
// slow step between the calls such as restoring a large tensor, would make batches grow without
// end.
double BelievedNs(double ran_ns, double outer_ns);

// Decides when a function is warm, which is when its times have stopped falling.
class Warmup {
 public:
  explicit Warmup(double limit_ns) : limit_ns_(limit_ns) {}

  // The batch kept the function at work for `busy_ns`, and `elapsed_ns` is the time since the
  // warm-up began. True when it is over.
  bool Add(double call_ns, double busy_ns, double elapsed_ns);
  // Whether the limit ended it while the times were still falling.
  bool cut_short() const { return cut_short_; }
  // The median time of a call in the latest quarter of the samples. It needs one sample.
  double call_ns() const;
  // How many samples came before the first that was nearly as quick as that.
  size_t batches_to_settle() const;
  // The samples from that one on.
  std::span<const double> settled_samples() const {
    return std::span(samples_).subspan(batches_to_settle());
  }

 private:
  double limit_ns_;
  std::vector<double> samples_;
  double busy_ns_ = 0;
  bool cut_short_ = false;
};

// In the order of bench.proto.
enum class Stop { kPrecision, kBudget, kRepeat, kSampleLimit };

// Decides when enough samples have been taken.
class StoppingRule {
 public:
  struct Options {
    double precision = 0;  // The widest interval that is good enough, or 0 if none is.
    double budget_ns = 0;
    uint64_t repeat = 0;  // If given, nothing else counts.
    size_t fewest = 1;    // It overruns the budget to take this many samples.
  };

  explicit StoppingRule(const Options& options) : options_(options) {}

  // Call it after each sample, with all the samples so far. `net_samples` are the same without the
  // host's noise. If some of those are far slower than the rest, the mean must be precise too.
  std::optional<Stop> Check(std::span<const double> samples, double elapsed_ns,
                            std::span<const double> net_samples = {});
  // How much of `repeat` or the budget is spent, from 0 to 1.
  double Fraction(size_t samples, double elapsed_ns) const;

 private:
  Options options_;
  size_t next_look_ = 0;
};

// Whether a time that a worker reports fits the time that passed outside it. The outer time also
// holds two messages and two wake-ups, for which `slack_ns` allows.
bool ClocksAgree(double reported_ns, double outer_ns, double slack_ns);

}  // namespace farcall::stats

#endif  // FARCALL_COMMON_STATS_POLICY_H_
