#include "server/loaders/model/model.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "server/loaders/model/callable.h"
#include "server/loaders/model/describe.h"
#include "server/loaders/model/file.h"

namespace farcall::server::model {
namespace {

constexpr const char* kModelTypeKey = "farcall.Model";
// It is not listed, since it runs nothing.
constexpr std::string_view kDescribeFunction = "__graph__";
constexpr uint32_t kMostModelThreads = 4096;

// A benchmark's thread count reaches its worker in this variable.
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

// The state of a model's module. Copies share the file.
class LoadedModel {
 public:
  LoadedModel(std::string name, Mapping file, OpenEngine open_engine)
      : name_(std::move(name)), open_engine_(std::move(open_engine)) {
    const auto both = std::make_shared<std::pair<Mapping, Model>>(std::move(file), Model());
    both->second = ReadModel(both->first.view());
    model_ = {both, &both->second};
  }

  // Null unless `module` is a model.
  static const LoadedModel* Of(const Module& module) {
    if (module.get()->type_key != kModelTypeKey) return nullptr;
    return &internal::Box<FarcallModule, LoadedModel>::From(module.get())->state;
  }

  bool Has(const std::string& function) const {
    return std::ranges::count(model_->entries, function, &Entry::name) != 0;
  }

  Graph GraphOf(const std::string& function) const {
    const auto entry = std::ranges::find(model_->entries, function, &Entry::name);
    if (entry != model_->entries.end()) return model_->GraphOf(*entry);
    throw Error(ErrorKind::kNotFound, Cat(name_, " has no function '", function, "'"));
  }

  std::shared_ptr<const Callable> MakeCallable(const std::string& function,
                                               const std::string& signature,
                                               const Options& options) const {
    Graph graph = GraphOf(function);
    RequireOwnState(*model_, *std::ranges::find(model_->entries, function, &Entry::name));
    if (!options.outputs.empty()) {
      graph.PickOutputs(options.outputs);
      if (!model_->HasEffects()) graph.Prune();
    }
    RequireWritable(*model_, graph);
    if (options.quantize) graph.QuantizeInputs();
    if (options.dequantize) graph.DequantizeResults();
    return MakeGraphCallable(function, model_, std::move(graph), signature,
                             ValueOrThrow(open_engine_()), ThreadsFor(options.threads));
  }

  // These two are for Module::From. Other modules call a model through them.
  PackedFunc Find(const std::string& function) const {
    if (function == kDescribeFunction) {
      return PackedFunc::FromTyped(
          [self = *this](const std::string& name, bool nodes) {
            return self.Describe(name, nodes);
          },
          function, "(function: str, nodes: bool) -> Map[any]");
    }
    return AsPackedFunc(MakeCallable(function, "", {}));
  }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const Entry& entry : model_->entries) names.push_back(entry.name);
    return names;
  }

 private:
  Map Describe(const std::string& function, bool with_nodes) const {
    std::map<std::string, RetValue> fields = DescribeGraph(*model_, GraphOf(function), with_nodes);
    const absl::StatusOr<Module> engine = open_engine_();
    fields["runtime"] = engine.ok() ? (*engine)["name"]() : RetValue();
    fields["threads"] = ThreadsFor(0);
    return Map::Of(std::move(fields));
  }

  std::string name_;
  OpenEngine open_engine_;
  std::shared_ptr<const Model> model_;
};

}  // namespace

bool IsModelFile(std::string_view name, std::string_view file) {
  return FormatOf(file) || name.ends_with(".tflite") || name.ends_with(".circle");
}

absl::StatusOr<Module> Load(const std::string& name, Mapping file, OpenEngine open_engine) {
  absl::StatusOr<Module> module = Catch(
      [&] { return Module::From(LoadedModel(name, std::move(file), std::move(open_engine))); });
  if (!module.ok()) return WithContext(module.status(), name);
  module->get()->type_key = kModelTypeKey;
  return module;
}

bool HasFunction(const Module& module, const std::string& function) {
  const LoadedModel* model = LoadedModel::Of(module);
  return model != nullptr && model->Has(function);
}

std::string SignatureOf(const Module& module, const std::string& function) {
  return SignatureText(LoadedModel::Of(module)->GraphOf(function));
}

absl::StatusOr<std::shared_ptr<const Callable>> FindCallable(const Module& module,
                                                             const std::string& function,
                                                             const std::string& signature,
                                                             const Options& options) {
  auto callable =
      Catch([&] { return LoadedModel::Of(module)->MakeCallable(function, signature, options); });
  if (!callable.ok()) return WithContext(callable.status(), function);
  return callable;
}

}  // namespace farcall::server::model
