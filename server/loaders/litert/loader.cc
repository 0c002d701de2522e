// Loads a .tflite or .circle model. Each way into the model is a function, which LiteRT runs.
#include "server/loaders/loader.h"

#include <algorithm>

#include "server/loaders/litert/callable.h"
#include "server/loaders/litert/file.h"
#include "server/loaders/litert/rewrite.h"
#include "server/loaders/models/model_module.h"
#include "server/plugin/plugin.h"

namespace farcall::server::litert {
namespace {

// Leaves out what CALL_ONCE runs, which is where a model gives its variables their first values.
bool Runs(const Model& model, size_t start, std::string_view opcode) {
  std::set<size_t> run = model.CalledBy(model.graphs[start], OperatorCode::kCallOnce);
  run.insert(start);
  for (const size_t index : run) {
    const Graph& graph = model.graphs[index];
    for (const NodeId id : graph.operators) {
      if (graph.nodes[id].As<Operator>()->opcode.name == opcode) return true;
    }
  }
  return false;
}

bool HasState(const Model& model, const Entry& entry) {
  std::set<size_t> run = model.CalledBy(model.graphs[entry.graph]);
  run.insert(entry.graph);
  const auto is_variable = [](const Node& node) { return node.As<Variable>() != nullptr; };
  return Runs(model, entry.graph, "ASSIGN_VARIABLE") || std::ranges::any_of(run, [&](size_t index) {
           return std::ranges::any_of(model.graphs[index].nodes, is_variable);
         });
}

// The operators that write a variable tensor have it as an operand, so pruning would drop them.
bool ReturnsVariable(const Graph& graph) {
  return std::ranges::any_of(graph.Computed(),
                             [&](NodeId id) { return graph.nodes[id].As<Variable>() != nullptr; });
}

// Each function has variables of its own, so what one leaves for another would be lost.
void RequireOwnState(const Model& model, const Entry& entry) {
  if (!Runs(model, entry.graph, "ASSIGN_VARIABLE")) return;
  for (const Entry& other : model.entries) {
    if (other.graph == entry.graph || !Runs(model, other.graph, "READ_VARIABLE")) continue;
    throw Error(ErrorKind::kUnsupported,
                Cat("it assigns to variables that '", other.name,
                    "' may read, but the functions of a model do not share variables"));
  }
}

class LiteRtModule final : public models::ModelModule {
 public:
  explicit LiteRtModule(const ModuleFile& file)
      : ModelModule(file, ReadModel), context_(file.context) {}

 private:
  std::shared_ptr<const Callable> CallableFor(const Entry& entry, const FunctionRequest& request,
                                              int threads) const override {
    const ModelOptions& options = request.model;
    Graph graph = model()->GraphOf(entry);
    RequireOwnState(*model(), entry);
    if (!options.outputs.empty()) {
      graph.PickOutputs(options.outputs);
      if (!model()->HasEffects() && !ReturnsVariable(graph)) graph.Prune();
    }
    RequireWritable(*model(), graph);
    if (options.quantize) QuantizeInputs(graph);
    if (options.dequantize) DequantizeResults(graph);
    return MakeGraphCallable({.name = request.name,
                              .model = model(),
                              .graph = std::move(graph),
                              .signature = request.signature,
                              .threads = threads,
                              .has_state = HasState(*model(), entry),
                              .context = context_,
                              .resident_before = resident_before()},
                             OpenEngine());
  }

  std::string RuntimeName() const override { return OpenEngine().Name(); }
  const Engine& OpenEngine() const { return Require(OpenPlugin<Engine>("litert")); }

  const std::shared_ptr<ModuleContext> context_;
};

bool Accepts(const ModuleFile& file) {
  return FormatOf(file.contents) || file.extension == ".tflite" || file.extension == ".circle";
}

}  // namespace

const Loader kLoader = {Accepts, models::ModelModule::Load<LiteRtModule>};

}  // namespace farcall::server::litert
