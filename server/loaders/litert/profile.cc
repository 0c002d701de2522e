// LiteRT's own profiler names XNNPACK's kernels and not the file's operators, and cuts their times
// to whole microseconds. So it is asked only which operators XNNPACK left to LiteRT. The times come
// from a copy of the graph that has a clock between each operator and the next.
#include "server/loaders/litert/profile.h"

#include <algorithm>

#include "common/stats/summary.h"
#include "server/devices/cpu.h"
#include "server/loaders/litert/rewrite.h"
#include "server/loaders/models/describe.h"

namespace farcall::server::litert {
namespace {

constexpr size_t kFewestClockedRuns = 3;
constexpr size_t kMostClockedRuns = 2000;

BoundProgram Prepare(const ProfiledCall& call, Graph graph, Delivery delivery,
                     CompileOptions options) {
  options.threads = call.threads;
  auto written = std::make_shared<WrittenGraph>(call.model, std::move(graph), delivery);
  return {std::make_shared<Program>(call.engine, std::move(written), options, call.inputs),
          call.inputs};
}

bool HasDynamicShape(const Node& node) {
  return node.type && ParseDataType(node.type->dtype) &&
         (!node.type->shape || std::ranges::any_of(*node.type->shape, &Axis::dynamic));
}

// What one traced run shows.
struct Trace {
  std::set<NodeId> builtins;
  std::map<NodeId, TensorType> types;  // Of the tensors whose shapes the file leaves open.
};

Trace TraceOneRun(const ProfiledCall& call) {
  const Graph& original = call.written.graph;
  Graph graph = original;
  std::vector<NodeId> tensors = graph.inputs;
  for (const NodeId id : graph.operators) {
    if (UnpacksWeights(graph, id)) continue;
    std::ranges::copy(graph.nodes[id].As<Operator>()->results, std::back_inserter(tensors));
  }
  std::map<NodeId, NodeId> shapes;
  for (const NodeId id : tensors) {
    if (HasDynamicShape(graph.nodes[id])) shapes[id] = ReturnShapeOf(graph, id);
  }
  BoundProgram traced =
      Prepare(call, std::move(graph), Delivery::kThroughSink, {.traces_builtins = true});
  traced.Run(1);

  Trace trace;
  for (const size_t place : traced.program().compiled->BuiltinOperators()) {
    if (place < original.operators.size()) trace.builtins.insert(original.operators[place]);
  }
  const std::map<NodeId, RetValue> results = traced.Results();
  for (const auto& [id, shape] : shapes) {
    const auto sizes = results.at(shape).As<Tensor>();
    std::vector<Axis> axes;
    for (const int32_t size : std::span(sizes.data<int32_t>(), sizes.size()))
      axes.push_back({size});
    trace.types[id] = {original.nodes[id].type->dtype, std::move(axes)};
  }
  return trace;
}

void DescribeOperator(const Graph& graph, NodeId id, const Trace& trace,
                      v1::ModelProfile::Operator& out) {
  const auto type_of = [&](NodeId tensor) {
    const auto traced = trace.types.find(tensor);
    return models::TypeText(traced == trace.types.end() ? *graph.nodes[tensor].type
                                                        : traced->second);
  };
  const Operator& op = *graph.nodes[id].As<Operator>();
  const NodeId named = op.results.empty() ? id : op.results[0];
  out.set_name(graph.nodes[named].name.empty() ? graph.Mention(named) : graph.nodes[named].name);
  out.set_type(op.opcode.name);
  for (const NodeId operand : graph.nodes[id].operands) {
    if (operand != kNoNode) out.add_inputs(type_of(operand));
  }
  for (const NodeId result : op.results) out.add_outputs(type_of(result));
  out.set_fell_back(trace.builtins.contains(id));
  out.set_backend(out.fell_back() ? "LiteRT" : "XNNPACK");
}

}  // namespace

void ProfileOperators(const ProfiledCall& call, uint64_t budget_ns, v1::ModelProfile& profile) {
  const Trace trace = TraceOneRun(call);
  Graph graph = call.written.graph;
  const std::vector<NodeId> timed = AddClocks(graph);
  BoundProgram clocked =
      Prepare(call, std::move(graph), call.written.delivery, {.keeps_order = true});
  CompiledModel& compiled = *clocked.program().compiled;
  clocked.Run(1);
  compiled.TakeClockReadings();

  std::vector<double> wholes;
  std::vector<std::vector<double>> times(timed.size());
  const uint64_t deadline = NowNs() + budget_ns;
  while (wholes.size() < kFewestClockedRuns ||
         (wholes.size() < kMostClockedRuns && NowNs() < deadline)) {
    const uint64_t begin = NowNs();
    clocked.Run(1);
    wholes.push_back(static_cast<double>(NowNs() - begin));
    const std::vector<uint64_t> readings = compiled.TakeClockReadings();
    for (size_t i = 0; i < timed.size(); ++i) {
      times[i].push_back(static_cast<double>(readings.at(i + 1) - readings[i]));
    }
  }
  profile.set_inference_ns(stats::Median(wholes));
  for (size_t i = 0; i < timed.size(); ++i) {
    v1::ModelProfile::Operator& out = *profile.add_operators();
    DescribeOperator(call.written.graph, timed[i], trace, out);
    out.set_time_ns(stats::Median(times[i]));
  }
}

}  // namespace farcall::server::litert
