#include "client/workload/model.h"

#include <algorithm>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "client/compile/compile.h"
#include "client/prototypes/module_declarations.h"
#include "client/workload/load.h"
#include "common/onnx/external_weights.h"
#include "common/posix/file.h"
#include "common/wire/sha256.h"

namespace farcall::workload {
namespace {

enum class ModuleKind { kCode, kModel, kOnlyTheServerKnows };

bool IsOnnx(const std::filesystem::path& file) { return compile::ExtensionOf(file) == ".onnx"; }

ModuleKind KindOfModule(const std::string& name) {
  if (!IsFileName(name)) return ModuleKind::kOnlyTheServerKnows;
  if (IsOnnx(name)) return ModuleKind::kModel;
  const absl::StatusOr<Mapping> file = Mapping::OfFile(name);
  const std::string_view id = file.ok() && file->size() > 4 ? file->view().substr(4, 4) : "";
  return id == "TFL3" || id == "CIR0" ? ModuleKind::kModel : ModuleKind::kCode;
}

// The session's folder is flat, and two models may both call their weights model.onnx_data. So
// each file goes there under a name that no other file, and no other version of it, has.
std::string PutWeights(Session& session, const std::filesystem::path& file) {
  const absl::StatusOr<InputFile> opened = InputFile::Open(file);
  if (!opened.ok()) {
    throw Error(ErrorKind::kBadModule, Cat("its weights are in another file: ",
                                           absl::Utf8SafeCHexEscape(opened.status().message())));
  }
  const auto written =
      static_cast<int64_t>(std::filesystem::last_write_time(file).time_since_epoch().count());
  const std::string identity =
      Cat(std::filesystem::absolute(file).string(), " ", opened->size, " ", written);
  std::string name =
      Cat("weights-", absl::BytesToHexString(Sha256().Add(identity).Finish().substr(0, 16)));
  session.PutFile(file, name);
  return name;
}

}  // namespace

Module SendWithWeights(Session& session, const std::filesystem::path& file,
                       const BuildOptions& build) {
  if (!IsOnnx(file)) return prototypes::SendFile(session, file, build);
  const Mapping model = ValueOrThrow(Mapping::OfFile(file));
  std::map<std::string, std::string> names;
  // The server says what is wrong with a file that cannot be read.
  for (const std::string& weights :
       Catch([&] { return onnx::WeightFiles(model.view()); }).value_or(std::set<std::string>())) {
    const absl::Status put =
        Catch([&] { names[weights] = PutWeights(session, file.parent_path() / weights); });
    ThrowIfError(WithContext(put, file.filename().string()));
  }
  if (names.empty()) return prototypes::SendFile(session, file, build);
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path renamed = folder.path() / file.filename();
  ThrowIfError(WriteFile(renamed, onnx::RenameWeightFiles(model.view(), names)));
  return prototypes::SendFile(session, renamed, build);
}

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

std::vector<std::string> OutputNames(const Map& graph, const ModelOptions& options) {
  std::vector<std::string> own;
  for (const Map& output : graph["outputs"].As<std::vector<Map>>())
    own.push_back(output["name"].As<std::string>());
  if (options.outputs.empty()) return own;
  std::vector<std::string> names = options.outputs;
  for (std::string& name : names) {
    size_t index = 0;
    if (std::ranges::count(own, name) == 0 && absl::SimpleAtoi(name, &index) && index < own.size())
      name = own[index];
  }
  return names;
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
