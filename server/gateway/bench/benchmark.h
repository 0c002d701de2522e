// Runs a Bench operation, from the first call to the report. docs/benchmarking.md has the method.
//
// The worker only times batches of calls, with its Stopwatch. Every decision is made here:
//
//   BenchRequest   is what was asked for
//   DeviceLease    keeps other sessions off the device
//   Lineup         holds the sides, and gives them new workers and tensors for each round
//   BoundFunction  is one function with its arguments, in one worker
//   Sampler        sizes the batches, warms the function up and takes the samples
//   SampleStats    adds the samples up
//   Checker        judges the results
//   probes.h       finds what a function's time depends on
//   bench_report.h says what the samples show
//   profiling.h    then adds a profile, if one was asked for
//
// The rules for when to stop and what a comparison says are in common/stats.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_BENCHMARK_H_
#define FARCALL_SERVER_GATEWAY_BENCH_BENCHMARK_H_

#include "server/gateway/bench/bench_request.h"
#include "server/gateway/executor/executor.h"
#include "server/gateway/executor/operation_context.h"
#include "server/gateway/executor/session_hooks.h"

namespace farcall::server {

// It blocks until the benchmark ends, and only the session's thread may call it. `home` is the
// session's executor. A failed check is kWrongResult.
absl::StatusOr<v1::BenchReport> RunBenchmark(const v1::Bench& sent, const BenchValues& values,
                                             OperationContext context, Executor& home,
                                             ScheduledHooks& hooks, const v1::ServerInfo& machine);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_BENCHMARK_H_
