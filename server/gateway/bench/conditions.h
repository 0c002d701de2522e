// The state of the machine during a benchmark, read from /proc and /sys. Any thread may ask.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_CONDITIONS_H_
#define FARCALL_SERVER_GATEWAY_BENCH_CONDITIONS_H_

#include <optional>
#include <string>

#include "farcall/v1/bench.pb.h"

namespace farcall::server {

// The time of all CPUs together, in nanoseconds.
struct CpuTimes {
  static std::optional<CpuTimes> Read();

  // Adds what has passed between two readings.
  void AddSpan(const CpuTimes& begin, const CpuTimes& end);

  double total = 0;
  double busy = 0;
  double steal = 0;
};

// Sets the governor and frequency of `cpu`, and the temperature, where the kernel gives them.
// `sysfs` is /sys.
void ReadSensors(const std::string& sysfs, int cpu, v1::Conditions& conditions);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_CONDITIONS_H_
