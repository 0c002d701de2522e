// What a Bench operation asks for: its values, its limits and its defaults.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_BENCH_REQUEST_H_
#define FARCALL_SERVER_GATEWAY_BENCH_BENCH_REQUEST_H_

#include <optional>
#include <vector>

#include "common/stats/match.h"
#include "common/types/results.h"
#include "farcall/v1/bench.pb.h"
#include "server/gateway/executor/operation_context.h"

namespace farcall::server {

// What the handles of a v1::Bench stand for.
struct BenchValues {
  std::vector<RetValue> functions;  // One for each side.
  std::vector<RetValue> arguments;
  std::vector<RetValue> expected;
  std::optional<RetValue> reference;
  // Random addresses protect a worker from a client, unless that may load code of its own anyway.
  bool may_fix_addresses = false;
};

// A request that has been checked, with its defaults filled in. It is a plain value, which borrows
// the two that it was made from.
struct BenchRequest {
  static absl::StatusOr<BenchRequest> Read(const v1::Bench& sent, const BenchValues& values,
                                           Duration timeout);

  bool compares() const { return values.functions.size() > 1; }
  bool asks_client() const { return !sent.client_reference().empty(); }
  // As in TVM's time_evaluator: the function is called as often as was asked, and once more.
  bool is_fixed() const { return controls.number() != 0 && controls.repeat() != 0; }
  bool restores() const {
    return controls.has_restore() ? controls.restore() : !controls.in_place();
  }
  // The samples of each side that fit in the report.
  uint64_t most_samples() const;
  // The device that the benchmark must have to itself. Holding the CPU holds all the others too.
  DLDevice DeviceToHold() const;

  const v1::Bench& sent;
  const v1::BenchControls& controls;
  const BenchValues& values;
  stats::Tolerance tolerance;
  types::ResultFilter filter;
  // The accelerator that the request names, or the first that has one of the tensors, or the CPU.
  DLDevice device = kCpu;
  std::vector<std::optional<DLDevice>> side_devices;  // One for each side. See v1::Bench.
  double budget_ns = 0;
  double precision = 0;
  double margin = 0;
  double confidence = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_BENCH_REQUEST_H_
