#include "server/loaders/litert/graph.h"

#include <algorithm>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/value/status.h"

namespace farcall::server::litert {
namespace {

constexpr size_t kMostMentioned = 8;

NodeId AddNode(Graph& graph, Node node) {
  graph.nodes.push_back(std::move(node));
  return static_cast<NodeId>(graph.nodes.size() - 1);
}

std::string MentionAll(const Graph& graph, std::span<const NodeId> ids) {
  std::vector<std::string> names;
  for (const NodeId id : ids.first(std::min(ids.size(), kMostMentioned))) {
    names.push_back(graph.Mention(id));
  }
  return Cat(absl::StrJoin(names, ", "), ids.size() > kMostMentioned ? " and more" : "");
}

// The output node or the tensor that `text` means. Some converters name tensors by number, so a
// name comes first.
NodeId Resolve(const Graph& graph, const std::vector<NodeId>& results, const std::string& text) {
  std::vector<NodeId> sources;
  for (const NodeId id : results) {
    sources.push_back(graph.nodes[id].from());
    if (graph.nodes[id].name == text && !text.empty()) return id;
  }
  size_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number < results.size()) return results[number];
  std::vector<NodeId> named;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].type && graph.nodes[id].name == text && !text.empty()) named.push_back(id);
  }
  if (named.size() == 1) return named[0];
  const std::string quoted = Cat("'", absl::Utf8SafeCHexEscape(text), "'");
  if (!named.empty()) {
    throw Error(ErrorKind::kBadArgument, Cat(named.size(), " tensors are named ", quoted,
                                             "; give one by its id: ", MentionAll(graph, named)));
  }
  if (text.starts_with('%') && absl::SimpleAtoi(text.substr(1), &number) &&
      number < graph.nodes.size() && graph.nodes[number].type) {
    return static_cast<NodeId>(number);
  }
  throw Error(ErrorKind::kNotFound,
              Cat("no output or tensor is ", quoted, "; the outputs, from index 0, are ",
                  MentionAll(graph, sources), ", and `farcall functions --nodes` lists the rest"));
}

// Converters also give a scale to tensors that are not quantised.
bool IsQuantized(const Graph& graph, NodeId id) {
  const TensorType& type = *graph.nodes[id].type;
  if (!type.quantization || type.dtype.find("float") != std::string::npos) return false;
  if (type.quantization->scheme == "affine") return true;
  throw Error(ErrorKind::kUnsupported, Cat(graph.Mention(id), " has ", type.quantization->scheme,
                                           " quantisation, which Farcall cannot convert"));
}

Node RealTwin(const Node& quantized) {
  return {.name = quantized.name, .type = TensorType{"float32", quantized.type->shape}};
}

Operator NewOperator(int32_t code, NodeId result) {
  return {{.code = code, .name = OperatorName(Format::kTflite, code)}, {result}};
}

}  // namespace

std::vector<NodeId> Graph::Results() const {
  const auto output = [this](NodeId id) { return nodes[id].As<Output>(); };
  std::vector<NodeId> results;
  std::ranges::copy_if(outputs, std::back_inserter(results),
                       [&](NodeId id) { return output(id)->indexed(); });
  std::ranges::sort(results, {}, [&](NodeId id) { return output(id)->index; });
  return results;
}

std::vector<NodeId> Graph::Computed() const {
  std::set<NodeId> computed;
  for (const NodeId id : Results()) {
    if (!nodes[nodes[id].from()].As<Input>()) computed.insert(nodes[id].from());
  }
  return {computed.begin(), computed.end()};
}

std::string Graph::Mention(NodeId id) const {
  const std::string& name = nodes[id].name;
  return Cat("%", id, name.empty() ? "" : Cat(" (", absl::Utf8SafeCHexEscape(name), ")"));
}

void Graph::PickOutputs(std::span<const std::string> wanted) {
  const std::vector<NodeId> before = Results();
  for (const NodeId id : outputs) nodes[id].kind = Output();
  for (size_t index = 0; index < wanted.size(); ++index) {
    NodeId id = Resolve(*this, before, wanted[index]);
    const Output* output = nodes[id].As<Output>();
    if (output == nullptr || output->indexed()) {
      const NodeId from = output == nullptr ? id : nodes[id].from();
      id = outputs.emplace_back(AddNode(*this, {.name = nodes[id].name, .operands = {from}}));
    }
    nodes[id].kind = Output{index};
  }
}

void Graph::Prune() {
  std::set<NodeId> needed;
  const auto need = [&](NodeId id) {
    if (id != kNoNode) needed.insert(nodes[id].As<Part>() ? nodes[id].from() : id);
  };
  std::ranges::for_each(Computed(), need);
  std::for_each(operators.rbegin(), operators.rend(), [&](NodeId id) {
    if (needed.contains(id)) std::ranges::for_each(nodes[id].operands, need);
  });
  std::erase_if(operators, [&](NodeId id) { return !needed.contains(id); });
}

void Graph::QuantizeInputs() {
  std::vector<NodeId> first;
  for (NodeId& input : inputs) {
    if (!IsQuantized(*this, input)) continue;
    const NodeId stored = std::exchange(input, AddNode(*this, RealTwin(nodes[input])));
    nodes[input].kind =
        std::exchange(nodes[stored].kind, NewOperator(OperatorCode::kQuantize, stored));
    nodes[stored].operands = {input};
    first.push_back(stored);
  }
  operators.insert(operators.begin(), first.begin(), first.end());
}

void Graph::DequantizeResults() {
  for (const NodeId output : Results()) {
    const NodeId stored = nodes[output].from();
    if (!IsQuantized(*this, stored)) continue;
    const NodeId real = operators.emplace_back(AddNode(*this, RealTwin(nodes[stored])));
    nodes[real].kind = NewOperator(OperatorCode::kDequantize, real);
    nodes[real].operands = {stored};
    nodes[output].operands = {real};
  }
}

Graph Model::GraphOf(const Entry& entry) const {
  Graph graph = graphs[entry.graph];
  for (const auto& [id, name] : entry.input_names) {
    if (graph.nodes[id].As<Input>()) graph.nodes[id].kind = Input{name};
  }
  std::multimap<NodeId, std::string> names(entry.output_names.begin(), entry.output_names.end());
  for (const NodeId id : graph.outputs) {
    if (const auto name = names.extract(graph.nodes[id].from())) {
      graph.nodes[id].name = name.mapped();
    }
  }
  return graph;
}

std::set<size_t> Model::CalledBy(const Graph& graph, std::optional<int32_t> ignored) const {
  std::set<size_t> called;
  for (std::vector<const Graph*> open = {&graph}; !open.empty();) {
    const Graph& caller = *open.back();
    open.pop_back();
    for (const NodeId id : caller.operators) {
      const Operator& step = *caller.nodes[id].As<Operator>();
      if (step.opcode.code == ignored) continue;
      for (const size_t callee : step.calls) {
        if (called.insert(callee).second) open.push_back(&graphs[callee]);
      }
    }
  }
  return called;
}

bool Model::HasEffects() const {
  return std::ranges::any_of(graphs, [](const Graph& graph) {
    return std::ranges::any_of(graph.operators, [&](NodeId id) {
      return graph.nodes[id].As<Operator>()->results.empty();
    });
  });
}

}  // namespace farcall::server::litert
