// Takes one function's samples: sizes its batches, warms it up, and audits its worker's clock.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_SAMPLER_H_
#define FARCALL_SERVER_GATEWAY_BENCH_SAMPLER_H_

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/stats/policy.h"
#include "server/gateway/bench/bound_function.h"

namespace farcall::server {

// How much longer than usual a function's slowest batches took, without the host's noise. Each is 0
// unless a batch stalled for longer than a hiccup of the machine would explain.
struct Stalls {
  double longest_sampled_ns = 0;
  double longest_unsampled_ns = 0;  // In the warm-up, or in another batch that was no sample.
  bool may_recur = false;           // There was such a stall, or shorter ones that add up.
};

// It lasts through a whole benchmark, while the function may be bound anew in one worker after
// another. Each side of a benchmark owns one, and only that session's thread may call it.
class Sampler {
 public:
  struct Options {
    double sample_ns =
        0;  // How long a batch should be, unless the clock or the controls need more.
    double budget_ns = 0;  // Of the whole benchmark.
    // Later workers will be short-lived, so the warm-up goes on to look for a rare cost.
    bool looks_for_stalls = false;
  };

  // `controls` must outlive it.
  Sampler(const v1::BenchControls& controls, const Options& options);

  // Runs one batch of the warm-up, which began `elapsed_ns` ago. Returns whether it is now over.
  absl::StatusOr<bool> WarmUp(BoundFunction& function, double elapsed_ns);
  // Warms the function up for a new round, until it is as quick as in the latest of `samples`. It
  // starts on `cpu`, and sets that to where it ended.
  absl::Status WarmUpAgain(BoundFunction& function, std::span<const double> samples,
                           std::optional<uint32_t>& cpu);
  // Runs one batch that is thrown away, to fill the caches again after something else has run.
  absl::Status Refill(BoundFunction& function);

  // Takes one sample, which should start on `cpu`.
  absl::StatusOr<BatchTimes> Sample(BoundFunction& function, std::optional<uint32_t> cpu);

  // Fails if the worker's times do not fit the gateway's clock. Only a long batch can show that, so
  // it may run further batches. Without `thorough`, it runs them only if the two clocks were far
  // apart in every sample.
  absl::Status Audit(BoundFunction& function, bool thorough);

  // These two need a warm-up or a sample. A slow start is no stall.
  Stalls FindStalls() const;
  // How long a batch takes by the gateway's clock.
  double BatchNs() const;

  // The calls in a batch.
  uint64_t number() const { return number_; }
  // The calls in a batch that aimed at `sample_ns`, which is no longer than the present aim.
  uint64_t NumberFor(double sample_ns) const;
  void set_number(uint64_t number) { number_ = number; }
  uint64_t warmup_calls() const { return warmup_calls_; }
  const stats::Warmup& warmup() const { return warmup_; }

 private:
  struct PastBatch {
    double call_ns;  // Without the time that other processes may have taken.
    double outer_call_ns;
    uint64_t times;
    bool is_sample;
  };

  bool HasLookedForStalls(double elapsed_ns) const;
  void Remember(const BatchTimes& measured, bool is_sample);
  absl::StatusOr<BatchTimes> Run(BoundFunction& function,
                                 std::optional<uint32_t> cpu = std::nullopt) const;

  const v1::BenchControls& controls_;
  const Options options_;
  stats::BatchSizer sizer_;
  stats::Warmup warmup_;
  std::vector<PastBatch> history_;  // All batches but those that warm a later round up.
  double least_untimed_ns_ = HUGE_VAL;
  uint64_t number_;
  uint64_t warmup_calls_ = 0;
  double warmup_ns_ = 0;
  bool has_settled_ = false;
  size_t batches_to_rewarm_ = SIZE_MAX;
  bool clock_plausible_ = false;
  bool clock_proven_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_SAMPLER_H_
