#include "server/loaders/onnx/profile.h"

#include <algorithm>

#include "common/stats/summary.h"
#include "server/devices/cpu.h"

namespace farcall::server::onnx {
namespace {

// The runtime plans its memory in the first inference, and takes it in the second.
constexpr size_t kWarmUpRuns = 2;
constexpr size_t kFewestTracedRuns = 3;
// The trace takes half a kilobyte for each operator in each inference.
constexpr size_t kMostTracedOperators = 20'000;

}  // namespace

void ProfileOperators(const TracedCall& traced, uint64_t budget_ns, v1::ModelProfile& profile) {
  traced.call.Run(kWarmUpRuns);
  std::vector<double> wholes;
  const size_t most_runs = kMostTracedOperators / (traced.operator_count + 2);
  const uint64_t deadline = NowNs() + budget_ns;
  while (wholes.size() < kFewestTracedRuns || (wholes.size() < most_runs && NowNs() < deadline)) {
    const uint64_t begin = NowNs();
    traced.call.Run(1);
    wholes.push_back(static_cast<double>(NowNs() - begin));
  }
  profile.set_inference_ns(stats::Median(wholes));

  std::vector<std::vector<OperatorRun>> runs = traced.model.TakeTrace();
  // The runtime stops tracing when it has a million events, which a long loop can reach early.
  if (runs.size() > kWarmUpRuns) runs.erase(runs.begin(), runs.begin() + kWarmUpRuns);
  if (runs.empty()) return;
  std::map<std::string_view, std::vector<double>> times;
  for (const std::vector<OperatorRun>& run : runs) {
    for (const OperatorRun& op : run)
      times[op.name].push_back(1e3 * static_cast<double>(op.elapsed_us));
  }
  for (const OperatorRun& op : runs[0]) {
    v1::ModelProfile::Operator& out = *profile.add_operators();
    out.set_name(op.name);
    out.set_type(op.type);
    out.mutable_inputs()->Add(op.inputs.begin(), op.inputs.end());
    out.mutable_outputs()->Add(op.outputs.begin(), op.outputs.end());
    out.set_time_ns(stats::Median(times[op.name]));
    out.set_backend("ONNX Runtime");
  }
}

}  // namespace farcall::server::onnx
