#include "server/loaders/litert/describe.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/value/status.h"

namespace farcall::server::litert {
namespace {

using Fields = std::map<std::string, RetValue>;

constexpr size_t kLongestParameterName = 40;

// The inputs of a graph as the parameters of a signature.
class Parameters {
 public:
  explicit Parameters(const Graph& graph) {
    for (const NodeId id : graph.inputs) {
      const std::string name = NewName(graph.nodes[id].As<Input>()->name);
      const TensorType& type = *graph.nodes[id].type;
      texts_.push_back(Cat(name, ": ", TypeText(type, [&](size_t axis) {
                             return NewDimension(name, axis, (*type.shape)[axis].size);
                           })));
    }
  }

  template <typename NameAxis>
  static std::string TypeText(const TensorType& type, NameAxis name_dynamic_axis) {
    const std::optional<DLDataType> dtype = ParseDataType(type.dtype);
    if (!dtype) return "any";
    if (!type.shape) return "tensor";
    std::vector<std::string> sizes;
    for (const auto [size, dynamic] : *type.shape) {
      sizes.push_back(dynamic ? name_dynamic_axis(sizes.size()) : Cat(size));
    }
    return Cat(internal::ShortName(*dtype), "[", absl::StrJoin(sizes, ","), "]");
  }

  const std::vector<std::string>& texts() const { return texts_; }
  // For each dimension, a size that will do, or the name of the dimension to follow.
  const Fields& defaults() const { return defaults_; }

 private:
  // A tensor's name is a path, whose end says the most.
  std::string NewName(std::string_view wanted) {
    std::string name(wanted.substr(wanted.size() - std::min(wanted.size(), kLongestParameterName)));
    std::ranges::replace_if(name, std::not_fn(absl::ascii_isalnum), '_');
    if (name.empty() || absl::ascii_isdigit(name[0])) name.insert(0, "x");
    while (!taken_.insert(name).second) name += Cat("_", taken_.size());
    return name;
  }

  // The file does not say that two dynamic axes must agree, so each has a name of its own.
  std::string NewDimension(const std::string& input, size_t axis, int64_t saved) {
    const bool is_batch = axis == 0 && batch_.empty();
    std::string name = NewName(is_batch ? "batch" : Cat(input, "_", axis));
    const bool follows = axis == 0 && !is_batch && defaults_[batch_].As<int64_t>() == saved;
    defaults_[name] = follows ? RetValue(batch_) : RetValue(saved);
    if (is_batch) batch_ = name;
    return name;
  }

  std::vector<std::string> texts_;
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
  for (const auto [size, dynamic] : node.type->shape.value_or(std::vector<Axis>())) {
    shape.push_back(dynamic ? -1 : size);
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

std::string SignatureText(const Graph& graph) {
  std::vector<std::string> results;
  for (const NodeId id : graph.Results()) {
    results.push_back(Parameters::TypeText(*graph.nodes[graph.nodes[id].from()].type,
                                           [](size_t) { return std::string("?"); }));
  }
  std::string text = Cat("(", absl::StrJoin(Parameters(graph).texts(), ", "), ")");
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

  Fields fields = {{"format", model.format == Format::kCircle ? "circle" : "tflite"},
                   {"inputs", std::move(inputs)},
                   {"outputs", std::move(outputs)},
                   {"operators", std::move(counts)},
                   {"dimensions", Map::Of(Parameters(graph).defaults())}};
  if (with_nodes) fields["nodes"] = DescribeNodes(graph);
  return fields;
}

}  // namespace farcall::server::litert
