#include "server/loaders/models/describe.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/types/parameter_name.h"
#include "common/value/status.h"
#include "common/value/strings.h"
#include "server/loaders/models/input_ranges.h"

namespace farcall::server::models {
namespace {

using Fields = std::map<std::string, RetValue>;

// A signature's types nest only so deep.
constexpr size_t kMostStringAxes = 8;
constexpr int64_t kMostExampleStrings = 4096;

template <typename NameAxis>
std::string SignatureType(const TensorType& type, NameAxis name_dynamic_axis) {
  if (type.is_string() && type.shape && type.shape->size() <= kMostStringAxes) {
    std::string text = "str";
    for (size_t i = 0; i < type.shape->size(); ++i) text = Cat("List[", text, "]");
    return text;
  }
  const std::optional<DLDataType> dtype = ParseDataType(type.dtype);
  if (!dtype) return "any";
  if (!type.shape) return "tensor";
  std::vector<std::string> sizes;
  for (const Axis& axis : *type.shape) {
    sizes.push_back(axis.dynamic ? name_dynamic_axis(sizes.size()) : Cat(axis.size));
  }
  return Cat(internal::ShortName(*dtype), "[", absl::StrJoin(sizes, ","), "]");
}

// Numerals, because a model may parse them.
std::optional<RetValue> ExampleStrings(const TensorType& type) {
  Strings strings;
  int64_t lists = 1;
  for (const Axis& axis : type.shape.value_or(std::vector<Axis>{{1}})) {
    if (std::max<int64_t>(axis.size, 1) > kMostExampleStrings / lists) return std::nullopt;
    lists *= std::max<int64_t>(axis.size, 1);
    strings.shape.push_back(axis.size);
  }
  if (strings.shape.size() > kMostStringAxes) return std::nullopt;
  for (int64_t i = 0; i < lists; ++i) strings.items.push_back(Cat(i + 1));
  return strings.ToValue();
}

// The inputs of a graph as the parameters of a signature. It borrows the graph.
class Parameters {
 public:
  explicit Parameters(const Graph& graph) : graph_(graph) {
    for (const NodeId id : graph.inputs)
      names_.push_back(NewName(graph.nodes[id].As<Input>()->name));
    for (const NodeId id : graph.inputs) {
      const TensorType& type = *graph.nodes[id].type;
      const std::string& name = names_[types_.size()];
      types_.push_back(SignatureType(type, [&](size_t axis) {
        return of_axis_[{id, axis}] = Dimension(name, axis, (*type.shape)[axis]);
      }));
    }
  }

  std::string Text() const {
    const std::vector<std::optional<InputRange>> ranges = InputRanges(graph_);
    std::vector<std::string> texts;
    texts.reserve(names_.size());
    for (size_t i = 0; i < names_.size(); ++i) {
      texts.push_back(Cat(names_[i], ": ", types_[i], ranges[i] ? RangeText(*ranges[i]) : ""));
    }
    return absl::StrJoin(texts, ", ");
  }

  std::string ResultType(const TensorType& type) const {
    return SignatureType(type, [&](size_t axis) {
      const auto known = of_name_.find((*type.shape)[axis].name);
      return known == of_name_.end() ? std::string("?") : known->second;
    });
  }

  // For each dimension, a size that will do, or the name of the dimension to follow.
  const Fields& defaults() const { return defaults_; }

  // A value for each input that a signature cannot make one for.
  Fields Examples() const {
    Fields examples;
    for (size_t i = 0; i < names_.size(); ++i) {
      const TensorType& type = *graph_.nodes[graph_.inputs[i]].type;
      if (!type.is_string()) continue;
      if (std::optional<RetValue> example = ExampleStrings(type)) examples[names_[i]] = *example;
    }
    return examples;
  }

 private:
  std::string NewName(std::string_view wanted) {
    std::string name = types::ParameterName(wanted);
    while (!taken_.insert(name).second) name += Cat("_", taken_.size());
    return name;
  }

  // Unless the file names two dynamic axes alike, it does not say that they must agree.
  std::string Dimension(const std::string& input, size_t index, const Axis& axis) {
    if (!axis.name.empty()) {
      std::string& name = of_name_[axis.name];
      if (name.empty()) defaults_[name = NewName(axis.name)] = axis.size;
      return name;
    }
    const bool is_batch = index == 0 && batch_.empty();
    std::string name = NewName(is_batch ? "batch" : Cat(input, "_", index));
    const bool follows = index == 0 && !is_batch && defaults_[batch_].As<int64_t>() == axis.size;
    defaults_[name] = follows ? RetValue(batch_) : RetValue(axis.size);
    if (is_batch) batch_ = name;
    return name;
  }

  std::string RangeText(const InputRange& range) const {
    std::string end = range.end ? Cat(*range.end) : "";
    std::set<std::string> dimensions;
    for (const auto& axis : range.input_axes) dimensions.insert(of_axis_.at(axis));
    for (const std::string& name : dimensions) {
      end = end.empty() ? name : Cat("min(", end, ", ", name, ")");
    }
    return Cat(" in [", range.low, ", ", end, range.includes_end ? "]" : ")");
  }

  const Graph& graph_;
  std::vector<std::string> names_;
  std::vector<std::string> types_;
  // The dimension for each dynamic axis of an input, and for each of the file's names for those.
  std::map<std::pair<NodeId, size_t>, std::string> of_axis_;
  std::map<std::string, std::string> of_name_;
  Fields defaults_;
  std::set<std::string> taken_;
  std::string batch_;
};

// The scales of each channel of all the weights would be more than one result may hold.
RetValue DescribeQuantization(const Node& node) {
  if (!node.type->quantization) return {};
  const auto& [scheme, scale, zero_point, axis] = *node.type->quantization;
  Fields fields = {{"scheme", std::string(scheme)}, {"axis", axis}};
  if (scale.size() <= 1 || !node.As<Constant>()) {
    fields.insert({{"scale", scale}, {"zero_point", zero_point}});
  }
  return Map::Of(std::move(fields));
}

Fields DescribeNode(const Graph& graph, NodeId id) {
  const Node& node = graph.nodes[id];
  Fields fields = {{"id", id}, {"name", node.name}};
  if (!node.type) return fields;
  Shape shape;
  for (const Axis& axis : node.type->shape.value_or(std::vector<Axis>())) {
    shape.push_back(axis.dynamic ? -1 : axis.size);
  }
  fields.insert({{"dtype", node.type->dtype},
                 {"shape", node.type->shape ? RetValue(shape) : RetValue()},
                 {"quantization", DescribeQuantization(node)},
                 {"sparse", node.type->sparse}});
  return fields;
}

// An input or an output: its tensor, under the function's name for it.
Map DescribePort(const Graph& graph, NodeId tensor, const std::string& name) {
  Fields fields = DescribeNode(graph, tensor);
  fields["tensor"] = std::exchange(fields["name"], name);
  return Map::Of(std::move(fields));
}

// Each node comes after its operands. The nodes that nothing uses are left out.
std::vector<Map> DescribeNodes(const Graph& graph) {
  std::vector<Map> described;
  std::set<NodeId> seen = {kNoNode};
  const auto add = [&](NodeId id) {
    if (!seen.insert(id).second) return;
    const Node& node = graph.nodes[id];
    Fields fields = DescribeNode(graph, id);
    fields["operands"] = node.operands;
    fields["opcode"] = node.Visit([](const Scratch&) -> std::string { return "scratch"; },
                                  [](const Constant&) -> std::string { return "constant"; },
                                  [](const Variable&) -> std::string { return "variable"; },
                                  [](const Input&) -> std::string { return "input"; },
                                  [](const Part&) -> std::string { return "part"; },
                                  [](const Output&) -> std::string { return "output"; },
                                  [&](const Operator& op) {
                                    fields["version"] = op.opcode.version;
                                    return op.opcode.name;
                                  });
    described.push_back(Map::Of(std::move(fields)));
  };
  std::ranges::for_each(graph.inputs, add);
  for (const NodeId id : graph.operators) {
    std::ranges::for_each(graph.nodes[id].operands, add);
    add(id);
    std::ranges::for_each(graph.nodes[id].As<Operator>()->results, add);
  }
  for (const NodeId id : graph.Results()) {
    add(graph.nodes[id].from());
    add(id);
  }
  return described;
}

}  // namespace

std::string TypeText(const TensorType& type) {
  const std::optional<DLDataType> dtype = ParseDataType(type.dtype);
  const auto size = [](std::string* out, const Axis& axis) {
    *out += axis.dynamic ? "?" : Cat(axis.size);
  };
  return Cat(dtype ? internal::ShortName(*dtype) : type.dtype, "[",
             type.shape ? absl::StrJoin(*type.shape, ",", size) : "...", "]");
}

std::string SignatureText(const Graph& graph) {
  const Parameters parameters(graph);
  std::vector<std::string> results;
  for (const NodeId id : graph.Results()) {
    results.push_back(parameters.ResultType(*graph.nodes[graph.nodes[id].from()].type));
  }
  std::string text = Cat("(", parameters.Text(), ")");
  if (results.empty()) return text;
  if (results.size() == 1) return Cat(text, " -> ", results[0]);
  return Cat(text, " -> (", absl::StrJoin(results, ", "), ")");
}

Fields DescribeGraph(const Model& model, const Graph& graph, bool with_nodes) {
  std::vector<Map> inputs;
  inputs.reserve(graph.inputs.size());
  for (const NodeId id : graph.inputs) {
    inputs.push_back(DescribePort(graph, id, graph.nodes[id].As<Input>()->name));
  }
  std::vector<Map> outputs;
  for (const NodeId id : graph.Results()) {
    outputs.push_back(DescribePort(graph, graph.nodes[id].from(), graph.nodes[id].name));
  }
  std::map<std::string, int64_t> counts;
  const auto count = [&](const Graph& one) {
    for (const NodeId id : one.operators) ++counts[one.nodes[id].As<Operator>()->opcode.name];
  };
  count(graph);
  for (const size_t index : model.CalledBy(graph)) count(model.graphs[index]);

  const Parameters parameters(graph);
  Fields fields = {{"format", std::string(model.format)},
                   {"inputs", std::move(inputs)},
                   {"outputs", std::move(outputs)},
                   {"operators", std::move(counts)},
                   {"dimensions", Map::Of(parameters.defaults())},
                   {"examples", Map::Of(parameters.Examples())}};
  if (with_nodes) fields["nodes"] = DescribeNodes(graph);
  return fields;
}

}  // namespace farcall::server::models
