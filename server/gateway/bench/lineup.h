// The functions that a benchmark times, and the workers and tensors that they have in each round.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_LINEUP_H_
#define FARCALL_SERVER_GATEWAY_BENCH_LINEUP_H_

#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "server/gateway/bench/bench_request.h"
#include "server/gateway/bench/checker.h"
#include "server/gateway/bench/sample_stats.h"
#include "server/gateway/bench/sampler.h"

namespace farcall::server {

// One of the functions, through all the rounds.
struct Side {
  RetValue function;
  std::string label;  // What begins its errors in a comparison.
  BoundFunction::Options options;
  std::unique_ptr<Executor> next_worker;  // One that is starting, for the next `bound`.
  std::unique_ptr<BoundFunction> bound;
  std::unique_ptr<Sampler> sampler;
  Findings findings;
  SampleStats sample_stats;
  std::optional<size_t> first_changed;  // How many inputs its very first call changed.
  bool restores_outputs = false;
  uint64_t workers = 0;  // How many it has had.
  std::optional<double> placement_effect;
};

// A benchmark owns one, and only that session's thread may call it.
class Lineup {
 public:
  // The arguments must outlive it.
  Lineup(const BenchRequest& request, Executor& home, DeviceLease& lease, Checker& checker);

  // Gives the checker its reference, if the request has one.
  absl::Status StartReference();

  // Forgets all that was measured, but for what each side needs to have restored.
  absl::Status StartOver();
  // Binds each side anew, and makes its first call, which is checked. All get the same `placement`,
  // so that its effect cancels. A side keeps its worker unless `renewal` says otherwise.
  absl::Status Renew(stats::Renewal renewal, uint64_t placement);
  // The most that Renew could renew.
  stats::Renewal MostRenewal() const;

  // Sets how one side's inputs are shuffled until the next round.
  void Shuffle(Side& side, BoundFunction::Shuffling shuffling) const;
  // Shuffles the inputs of all sides, in this round and all later ones.
  void VaryInputs();

  // Stops each side's worker after its step, so that it cannot disturb the next.
  absl::Status ForEach(absl::FunctionRef<absl::Status(Side&)> step);
  // Gives ForEach a new random order.
  void Reorder() { std::shuffle(order_.begin(), order_.end(), random_); }

  std::span<Side> sides() { return sides_; }
  std::span<const Side> sides() const { return sides_; }
  // What the results must say about the workers.
  const std::set<std::string>& warnings() const { return warnings_; }

 private:
  void PlanWorkers();
  BoundFunction::Options OptionsOf(std::optional<DLDevice> own_device) const;
  absl::Status SetUp(Side& side, uint64_t placement);
  void WarnOfSharing(DLDevice device);

  const BenchRequest& request_;
  Executor& home_;
  DeviceLease& lease_;
  Checker& checker_;
  std::mt19937_64 random_{std::random_device()()};
  ModuleRestarts restarts_;
  bool has_own_workers_ = false;
  bool may_do_without_ = false;  // Nobody has asked for those workers.
  bool varies_inputs_ = false;
  std::vector<Side> sides_;
  std::vector<Side*> order_;
  std::set<std::string> warnings_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_LINEUP_H_
