// Adds up one function's samples, and writes its result with the warnings that it deserves.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_SAMPLE_STATS_H_
#define FARCALL_SERVER_GATEWAY_BENCH_SAMPLE_STATS_H_

#include <map>
#include <string>
#include <vector>

#include "server/gateway/bench/bound_function.h"

namespace farcall::server {

// Whether other processes had the CPU for enough of the batch to make its time doubtful.
bool IsDisturbed(const BatchTimes& measured);

// Each side of a benchmark owns one, and only that session's thread may call it.
class SampleStats {
 public:
  void Add(const BatchTimes& measured);

  // The time of one call in each sample, in the order taken.
  const std::vector<double>& samples() const { return samples_; }
  // The same without the host's noise.
  const std::vector<double>& net_samples() const { return net_samples_; }
  // Whether each was disturbed. See IsDisturbed.
  const std::vector<bool>& disturbed() const { return disturbed_; }
  // The calls in all samples.
  double calls() const { return calls_; }
  // How many CPUs the function kept busy, and 1 at least.
  double cpus_used() const { return cpu_ns_ > elapsed_ns_ ? cpu_ns_ / elapsed_ns_ : 1; }

  // Whether most samples ended with the accelerator still at work.
  bool leaves_work() const { return 2 * with_stray_work_ > samples_.size(); }

  // Fills in the summary, the conditions and the warnings. It needs a sample, and a lease that has
  // ended. `own_cpu_ns` is the CPU time that the whole benchmark used.
  void Write(const v1::ServerInfo& machine, const DeviceLease& lease, double own_cpu_ns,
             std::span<const size_t> round_ends, v1::Timing& timing) const;

 private:
  void WriteConditions(const v1::ServerInfo& machine, const DeviceLease& lease,
                       v1::Conditions& conditions) const;

  std::vector<double> samples_;
  std::vector<double> net_samples_;
  std::vector<bool> disturbed_;
  double calls_ = 0;
  double counted_calls_ = 0;  // Those of the samples that had hardware counters.
  double elapsed_ns_ = 0;
  double cpu_ns_ = 0;
  std::optional<double> wait_ns_ = 0;  // Empty once a sample has come without it.
  uint64_t preemptions_ = 0;
  std::map<std::string, double> counters_;
  int cpu_ = 0;
  size_t with_stray_work_ = 0;
  v1::Conditions accelerator_;  // The latest readings, and the latest reason for throttling.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_SAMPLE_STATS_H_
