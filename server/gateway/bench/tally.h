// Adds up one function's samples, and writes its result with the warnings that it deserves.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_TALLY_H_
#define FARCALL_SERVER_GATEWAY_BENCH_TALLY_H_

#include <map>
#include <string>
#include <vector>

#include "server/gateway/bench/contender.h"

namespace farcall::server {

// Whether other processes took a part of the batch that matters.
bool IsDisturbed(const Lap& lap);

class Tally {
 public:
  void Add(const Lap& lap);

  const std::vector<double>& samples() const { return samples_; }
  // The same without the host's noise.
  const std::vector<double>& net_samples() const { return net_samples_; }
  // How many CPUs the function kept busy, and 1 at least.
  double cpus_used() const { return cpu_ns_ > elapsed_ns_ ? cpu_ns_ / elapsed_ns_ : 1; }

  // Whether most samples ended with the accelerator still at work.
  bool leaves_work() const { return 2 * with_stray_work_ > samples_.size(); }

  // It needs a sample, and a turn that has ended. `own_cpu_ns` is what the whole benchmark used.
  void Write(const v1::ServerInfo& machine, const Turn& turn, double own_cpu_ns,
             v1::Timing& timing) const;

 private:
  void WriteConditions(const v1::ServerInfo& machine, const Turn& turn,
                       v1::Conditions& conditions) const;

  std::vector<double> samples_;
  std::vector<double> net_samples_;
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

#endif  // FARCALL_SERVER_GATEWAY_BENCH_TALLY_H_
