// Loads a .tflite or .circle model. Each way into the model is a function, which LiteRT runs.
#include "server/loaders/loader.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "server/loaders/litert/callable.h"
#include "server/loaders/litert/describe.h"
#include "server/loaders/litert/file.h"
#include "server/plugin/plugin.h"

namespace farcall::server::litert {
namespace {

// It is not listed, since it runs nothing.
constexpr std::string_view kDescribeFunction = "__graph__";
constexpr uint32_t kMostModelThreads = 4096;

// With 0, it is what the server's owner has chosen for OpenMP, or else 1.
int ThreadsFor(uint32_t asked) {
  const char* variable = std::getenv("OMP_NUM_THREADS");
  if (asked == 0 && (variable == nullptr || !absl::SimpleAtoi(variable, &asked))) return 1;
  if (asked > kMostModelThreads) {
    ThrowIfError(BadArgument("threads may be ", kMostModelThreads, " at most, but is ", asked));
  }
  return std::max(static_cast<int>(asked), 1);
}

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

// A model can be listed without one.
const Engine& OpenEngine(const std::string& name) {
  const absl::StatusOr<Engine*> engine = OpenPlugin<Engine>("litert");
  if (engine.ok()) return **engine;
  throw Error(ErrorKind::kUnsupported,
              Cat(name, " is a model, but the server ", engine.status().message(),
                  "; install Farcall's server again"));
}

class ModelModule final : public LoadedModule {
 public:
  // Throws if the file is damaged.
  ModelModule(const ModuleFile& file, Mapping contents)
      : name_(file.name), threads_(file.threads), context_(file.context) {
    const auto both = std::make_shared<std::pair<Mapping, Model>>(std::move(contents), Model());
    both->second = ReadModel(both->first.view());
    model_ = {both, &both->second};
  }

  absl::StatusOr<std::vector<std::string>> FunctionNames() const override {
    std::vector<std::string> names;
    for (const Entry& entry : model_->entries) names.push_back(entry.name);
    return names;
  }

  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const override {
    if (request.name == kDescribeFunction) {
      const auto describe = [this](const std::string& function, bool nodes) {
        return Describe(function, nodes);
      };
      return MakeCallable(
          request.name,
          PackedFunc::FromTyped(describe, request.name, "(function: str, nodes: bool) -> Map[any]"),
          request.signature);
    }
    FARCALL_ASSIGN_OR_RETURN(const Entry* entry, Catch([&] { return &EntryOf(request.name); }));
    auto callable = Catch([&] { return CallableFor(*entry, request); });
    FARCALL_RETURN_IF_ERROR(WithContext(callable.status(), request.name));
    return callable;
  }

  std::string SignatureOf(const std::string& function) const override {
    return SignatureText(model_->GraphOf(EntryOf(function)));
  }

  bool TakesModelOptions(const std::string& function) const override {
    return function != kDescribeFunction;
  }

 private:
  const Entry& EntryOf(const std::string& function) const {
    const auto entry = std::ranges::find(model_->entries, function, &Entry::name);
    if (entry != model_->entries.end()) return *entry;
    throw Error(ErrorKind::kNotFound, Cat(name_, " has no function '", function, "'"));
  }

  std::shared_ptr<const Callable> CallableFor(const Entry& entry,
                                              const FunctionRequest& request) const {
    const ModelOptions& options = request.model;
    Graph graph = model_->GraphOf(entry);
    RequireOwnState(*model_, entry);
    if (!options.outputs.empty()) {
      graph.PickOutputs(options.outputs);
      if (!model_->HasEffects()) graph.Prune();
    }
    RequireWritable(*model_, graph);
    if (options.quantize) graph.QuantizeInputs();
    if (options.dequantize) graph.DequantizeResults();
    return MakeGraphCallable(
        {.name = request.name,
         .model = model_,
         .graph = std::move(graph),
         .signature = request.signature,
         .threads = ThreadsFor(options.threads != 0 ? options.threads : threads_),
         .has_state = Runs(*model_, entry.graph, "ASSIGN_VARIABLE"),
         .context = context_},
        OpenEngine(name_));
  }

  Map Describe(const std::string& function, bool with_nodes) const {
    std::map<std::string, RetValue> fields =
        DescribeGraph(*model_, model_->GraphOf(EntryOf(function)), with_nodes);
    const absl::StatusOr<std::string> runtime = Catch([&] { return OpenEngine(name_).Name(); });
    fields["runtime"] = runtime.ok() ? RetValue(*runtime) : RetValue();
    fields["threads"] = ThreadsFor(threads_);
    return Map::Of(std::move(fields));
  }

  const std::string name_;
  const uint32_t threads_;
  const std::shared_ptr<ModuleContext> context_;
  std::shared_ptr<const Model> model_;
};

bool Accepts(const ModuleFile& file) {
  return FormatOf(file.contents) || file.extension == ".tflite" || file.extension == ".circle";
}

absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
  FARCALL_ASSIGN_OR_RETURN(Mapping contents, Mapping::OfFile(file.path));
  auto module = Catch([&] { return std::make_unique<ModelModule>(file, std::move(contents)); });
  FARCALL_RETURN_IF_ERROR(WithContext(module.status(), file.name));
  return *std::move(module);
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::litert
