// Runs a Bench operation. docs/benchmarking.md has the method.
//
// The worker only times batches (Stopwatch). Here a Turn holds the device, each function is bound
// in a Contender and driven by a Sampler, the policies of common/stats say when to stop, and a
// Checker judges the results.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_BENCHMARK_H_
#define FARCALL_SERVER_GATEWAY_BENCH_BENCHMARK_H_

#include <vector>

#include "server/gateway/executor.h"
#include "server/gateway/peer.h"

namespace farcall::server {

// What the handles of a v1::Bench stand for.
struct BenchValues {
  std::vector<RetValue> functions;  // One, or A and B.
  std::vector<RetValue> arguments;
  std::vector<RetValue> expected;
  std::optional<RetValue> reference;
};

// `home` is the session's executor.
absl::StatusOr<v1::BenchReport> RunBenchmark(const v1::Bench& request, const BenchValues& values,
                                             Activity activity, Executor& home, Peer& peer,
                                             const v1::ServerInfo& machine);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_BENCHMARK_H_
