#include "client/cli/model.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/posix/file.h"

namespace farcall::cli {
namespace {

enum class ModuleKind { kCode, kModel, kOnlyTheServerKnows };

ModuleKind KindOfModule(const std::string& name) {
  if (name.starts_with("device:") || name.find_first_of("/.") == std::string::npos) {
    return ModuleKind::kOnlyTheServerKnows;
  }
  const absl::StatusOr<Mapping> file = Mapping::OfFile(name);
  const std::string_view id = file.ok() && file->size() > 4 ? file->view().substr(4, 4) : "";
  return id == "TFL3" || id == "CIR0" ? ModuleKind::kModel : ModuleKind::kCode;
}

// A name from a file must not be able to steer the terminal.
std::string EscapedField(const Map& fields, std::string_view key) {
  return absl::Utf8SafeCHexEscape(fields[key].As<std::string>());
}

std::string QuantizationText(const Map& quantization) {
  const std::string scheme = EscapedField(quantization, "scheme");
  if (scheme != "affine") return Cat(scheme, " quantisation");
  const RetValue* scale = quantization.find("scale");
  if (scale == nullptr || scale->As<List>().size() != 1) {
    return Cat("scales along axis ", quantization["axis"].As<int64_t>());
  }
  const auto zero_point = quantization["zero_point"].As<std::vector<int64_t>>();
  return absl::StrFormat("scale %g, zero point %d", scale->As<List>()[0].As<double>(),
                         zero_point.empty() ? 0 : zero_point[0]);
}

// "  i8[?,640], scale 0.39, zero point 89  input_1"
std::string ModelTensorText(const Map& node) {
  std::string text;
  if (node.find("dtype") != nullptr) {
    const std::optional<DLDataType> dtype = ParseDataType(node["dtype"].As<std::string>());
    const auto size = [](std::string* out, int64_t n) { *out += n < 0 ? "?" : Cat(n); };
    text =
        Cat("  ", dtype ? internal::ShortName(*dtype) : EscapedField(node, "dtype"), "[",
            node["shape"].is_null() ? "..." : absl::StrJoin(node["shape"].As<Shape>(), ",", size),
            "]", node["sparse"].As<bool>() ? ", sparse" : "");
    if (const RetValue& quantization = node["quantization"]; !quantization.is_null()) {
      text += Cat(", ", QuantizationText(quantization.As<Map>()));
    }
  }
  const std::string name = EscapedField(node, "name");
  return name.empty() ? text : Cat(text, "  ", name);
}

std::string NodeText(const Map& node) {
  const auto operand = [](std::string* out, int64_t id) { *out += id < 0 ? "-" : Cat("%", id); };
  const std::string operands =
      absl::StrJoin(node["operands"].As<std::vector<int64_t>>(), ", ", operand);
  const RetValue* version = node.find("version");
  return Cat("  %", node["id"].As<int64_t>(), " = ", EscapedField(node, "opcode"),
             version == nullptr ? "" : Cat(" v", version->As<int64_t>()),
             operands.empty() ? "" : Cat(" (", operands, ")"), ModelTensorText(node), "\n");
}

std::string OperatorsText(const Map& counts) {
  std::vector<std::pair<int64_t, std::string>> kinds;
  int64_t total = 0;
  for (const auto& [name, count] : RetValue(counts).As<std::map<std::string, int64_t>>()) {
    kinds.emplace_back(count, absl::Utf8SafeCHexEscape(name));
    total += count;
  }
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.first; });
  return Cat("  ", total, total == 1 ? " operator" : " operators", total == 0 ? "" : ": ",
             absl::StrJoin(kinds, ", ", absl::PairFormatter(" ")), "\n");
}

}  // namespace

FunctionOptions OptionsFor(const std::string& module, const std::vector<std::string>& modules,
                           const std::string& signature, const ModelOptions& model) {
  std::set<ModuleKind> kinds;
  for (const std::string& name : modules) kinds.insert(KindOfModule(name));
  const ModuleKind kind = KindOfModule(module);
  if (kind == ModuleKind::kCode && kinds.size() > 1) return {.signature = signature};
  if (kind == ModuleKind::kModel && kinds.contains(ModuleKind::kCode)) return {.model = model};
  return {.signature = signature, .model = model};
}

std::optional<Map> FetchGraph(const std::string& name, const Module& module,
                              const std::string& function, bool with_nodes) {
  if (KindOfModule(name) == ModuleKind::kCode) return std::nullopt;
  auto graph = Catch([&] { return module["__graph__"](function, with_nodes).As<Map>(); });
  if (absl::IsNotFound(graph.status())) return std::nullopt;
  return ValueOrThrow(std::move(graph));
}

bool MakesInputs(const InvocationOptions& invocation) {
  return invocation.arguments.empty() && invocation.input_specs.empty();
}

std::vector<std::string> WithSavedSizes(const std::vector<std::string>& dims, const Map& graph) {
  auto missing = graph["dimensions"].As<std::map<std::string, RetValue>>();
  for (const std::string& text : dims) {
    missing.erase(std::string(absl::StripAsciiWhitespace(text.substr(0, text.find('=')))));
  }
  // A --dim may use the names before it.
  std::vector<std::string> all = dims;
  for (const auto& [name, size] : missing) {
    if (const std::optional<int64_t> number = size.TryAsInt()) {
      all.insert(all.begin(), Cat(name, "=", *number));
    } else {
      all.push_back(Cat(name, "=", size.As<std::string>()));
    }
  }
  return all;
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

std::string GraphText(const Map& graph) {
  std::string text;
  for (const auto& [key, label] : {std::pair("inputs", "input "), {"outputs", "output"}}) {
    size_t index = 0;
    for (const Map& port : graph[key].As<std::vector<Map>>()) {
      text += Cat("  ", label, " ", index++, ModelTensorText(port), "\n");
    }
  }
  text += OperatorsText(graph["operators"].As<Map>());
  if (const RetValue* nodes = graph.find("nodes")) {
    for (const Map& node : nodes->As<std::vector<Map>>()) text += NodeText(node);
  }
  return text;
}

}  // namespace farcall::cli
