#include "client/workload/model.h"

#include <algorithm>
#include <set>

#include "client/workload/load.h"
#include "common/posix/file.h"

namespace farcall::workload {
namespace {

enum class ModuleKind { kCode, kModel, kOnlyTheServerKnows };

ModuleKind KindOfModule(const std::string& name) {
  if (!IsFileName(name)) return ModuleKind::kOnlyTheServerKnows;
  const absl::StatusOr<Mapping> file = Mapping::OfFile(name);
  const std::string_view id = file.ok() && file->size() > 4 ? file->view().substr(4, 4) : "";
  return id == "TFL3" || id == "CIR0" ? ModuleKind::kModel : ModuleKind::kCode;
}

}  // namespace

FunctionOptions OptionsFor(const std::string& module, const std::vector<std::string>& modules,
                           FunctionOptions options) {
  std::set<ModuleKind> kinds;
  for (const std::string& name : modules) kinds.insert(KindOfModule(name));
  const ModuleKind kind = KindOfModule(module);
  if (kind == ModuleKind::kCode && kinds.size() > 1) options.model = {};
  if (kind == ModuleKind::kModel && kinds.contains(ModuleKind::kCode)) options.signature.clear();
  return options;
}

std::optional<Map> FetchGraph(const std::string& name, const Module& module,
                              const std::string& function, bool with_nodes) {
  if (KindOfModule(name) == ModuleKind::kCode) return std::nullopt;
  auto graph = Catch([&] { return module["__graph__"](function, with_nodes).As<Map>(); });
  if (absl::IsNotFound(graph.status())) return std::nullopt;
  return ValueOrThrow(std::move(graph));
}

bool UsesSavedSizes(const Inputs& inputs, const FunctionOptions& options) {
  return inputs.arguments.empty() && inputs.specs.empty() && options.signature.empty() &&
         options.inputs.empty();
}

std::vector<Dim> WithSavedSizes(std::vector<Dim> dims, const Map& graph) {
  auto missing = graph["dimensions"].As<std::map<std::string, RetValue>>();
  for (const Dim& dim : dims) missing.erase(dim.name);
  // A Dim may use the names before it.
  for (const auto& [name, size] : missing) {
    if (const std::optional<int64_t> number = size.TryAsInt()) {
      dims.emplace(dims.begin(), name, *number);
    } else {
      dims.emplace_back(name, size.As<std::string>());
    }
  }
  return dims;
}

std::string OutputOf(const types::LoggedSpec& logged, const Map& graph) {
  const std::string& name = logged.spec.name();
  if (name.empty()) return Cat(logged.spec.port());
  // As TensorFlow names a tensor.
  const std::string with_port = Cat(name, ":", logged.spec.port());
  const auto outputs = graph["outputs"].As<std::vector<Map>>();
  const auto nodes = graph["nodes"].As<std::vector<Map>>();
  for (const std::string& wanted : {with_port, name, logged.logging_name}) {
    if (wanted.empty()) continue;
    for (const Map& output : outputs) {
      auto own = output["name"].As<std::string>();
      if (own == wanted || output["tensor"].As<std::string>() == wanted) return own;
    }
    const auto is_it = [&](const Map& node) { return node["name"].As<std::string>() == wanted; };
    if (wanted != logged.logging_name && std::ranges::any_of(nodes, is_it)) return wanted;
  }
  return logged.spec.port() == 0 ? name : with_port;
}

}  // namespace farcall::workload
