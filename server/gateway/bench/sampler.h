// Takes one function's samples: sizes its batches, warms it up, and audits its worker's clock.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_SAMPLER_H_
#define FARCALL_SERVER_GATEWAY_BENCH_SAMPLER_H_

#include <memory>
#include <optional>
#include <span>

#include "common/stats/policy.h"
#include "server/gateway/bench/contender.h"

namespace farcall::server {

class Sampler {
 public:
  // `controls` must outlive it.
  Sampler(const v1::BenchControls& controls, double warmup_limit_ns);

  // One batch of the warm-up, which began `elapsed_ns` ago. True once it is over.
  absl::StatusOr<bool> WarmUp(Contender& contender, double elapsed_ns);
  // Brings a new worker to where the last one was. `samples` are those so far.
  absl::Status WarmUpAgain(Contender& contender, std::span<const double> samples);
  // One batch that is thrown away, after something else has had the caches.
  absl::Status Refill(Contender& contender);

  // `cpu` is where it should start.
  absl::StatusOr<Lap> Sample(Contender& contender, std::optional<uint32_t> cpu);

  // Fails if the worker's times do not fit the gateway's clock. To be sure of that it may run
  // further batches; unless it is `thorough`, only when every sample was far off.
  absl::Status Audit(Contender& contender, bool thorough);

  uint64_t number() const { return number_; }
  void set_number(uint64_t number) { number_ = number; }
  uint64_t warmup_calls() const { return warmup_calls_; }
  const stats::Warmup& warmup() const { return warmup_; }

 private:
  absl::StatusOr<Lap> Run(Contender& contender, std::optional<uint32_t> cpu = std::nullopt) const;

  const v1::BenchControls& controls_;
  stats::BatchSizer sizer_;
  stats::Warmup warmup_;
  uint64_t number_;
  uint64_t warmup_calls_ = 0;
  size_t batches_to_rewarm_ = SIZE_MAX;
  bool clock_plausible_ = false;
  bool clock_proven_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_SAMPLER_H_
