#include "client/cli/graph_text.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/value/status.h"

namespace farcall::cli {
namespace {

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
