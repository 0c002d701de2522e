// The decisions of a benchmark: how many calls make a sample, when it is warm, how long a round
// lasts, when to stop, and whether its times can be believed. None of them reads a clock. Each is
// told what happened, in nanoseconds, so they can be tested without one. A benchmark owns its
// policies, and none is thread-safe.
#ifndef FARCALL_COMMON_STATS_POLICY_H_
#define FARCALL_COMMON_STATS_POLICY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"

namespace farcall::stats {

// These end a benchmark even if the clock stands still. The samples also fit in one message.
inline constexpr uint64_t kMaxNumber = 1'000'000'000;
inline constexpr uint64_t kMaxSamples = 100'000;
// A call that is within this fraction of its settled time counts as warm.
inline constexpr double kNearlySettled = 0.05;
// A larger tensor is never shuffled: the best predictors hold some tens of thousands of branches.
inline constexpr int64_t kMostLearnableElements = 1 << 17;
inline constexpr double kShuffleNsPerElement = 2;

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

// What a new round gets that the last did not have. Each includes those before it.
enum class Renewal { kNothing, kTensors, kWorkers };

// Decides how long a round lasts, and how much the budget allows to be renewed between rounds.
class RoundPlanner {
 public:
  struct Options {
    Renewal most = Renewal::kNothing;
    double budget_ns = 0;
    double shortest_ns = 0;  // Of the samples of one round.
    double worker_ns = 0;    // What it took to set the first workers up.
    double block_ns = 0;     // What one sample of each side takes.
  };

  explicit RoundPlanner(const Options& options);

  Renewal renewal() const { return renewal_; }
  // The samples of each side in the next round. It does not depend on the samples so far, because a
  // round that ended sooner for being slow would count for less.
  size_t blocks() const;
  // The latest renewal took this long.
  void AddCost(double ns);

 private:
  void FitBudget();

  Options options_;
  Renewal renewal_;
  double cost_ns_;  // The less of the latest two, so that one hiccup changes nothing.
  double latest_cost_ns_;
};

// Decides when enough samples have been taken.
class StoppingRule {
 public:
  struct Options {
    double budget_ns = 0;
    uint64_t repeat = 0;  // If given, nothing else counts.
    size_t fewest = 1;    // It overruns the budget to take this many samples.
    size_t most = kMaxSamples;
    double shortest_ns = 0;  // No answer is good enough before this.
    double look_growth = 1;  // After a look, the next waits for this many times as many rounds.
  };

  explicit StoppingRule(const Options& options) : options_(options) {}

  // Whether the round must end at this count of samples, even if it was to be longer.
  bool IsFull(size_t samples) const;
  // Call it after each round. It may call `is_good_enough` to look at the answer so far.
  std::optional<Stop> Check(size_t samples, size_t rounds, double elapsed_ns,
                            absl::FunctionRef<bool()> is_good_enough);
  // How much of `repeat` or the budget is spent, from 0 to 1.
  double Fraction(size_t samples, double elapsed_ns) const;

 private:
  Options options_;
  size_t next_look_ = 0;
};

// Whether the median's interval is within `precision` of it. `net_samples` are the same without the
// host's noise. If some of those are far slower than the rest, the mean must be as precise.
bool IsPrecise(std::span<const double> samples, std::span<const double> net_samples,
               std::span<const size_t> round_ends, double precision);

// Whether a time that a worker reports fits the time that passed outside it. The outer time also
// holds two messages and two wake-ups, for which `slack_ns` allows.
bool ClocksAgree(double reported_ns, double outer_ns, double slack_ns);

}  // namespace farcall::stats

#endif  // FARCALL_COMMON_STATS_POLICY_H_
