#include "server/loaders/models/graph.h"

#include <algorithm>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/value/status.h"

namespace farcall::server::models {
namespace {

constexpr size_t kMostMentioned = 8;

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

}  // namespace

NodeId Graph::Add(Node node) {
  nodes.push_back(std::move(node));
  return static_cast<NodeId>(nodes.size() - 1);
}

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
      id = outputs.emplace_back(Add({.name = nodes[id].name, .operands = {from}}));
    }
    nodes[id].kind = Output{index};
  }
}

void Graph::Prune() {
  std::set<NodeId> needed = {kNoNode};
  for (std::vector<NodeId> open = Computed(); !open.empty();) {
    const NodeId id = open.back();
    open.pop_back();
    if (needed.insert(id).second) std::ranges::copy(nodes[id].operands, std::back_inserter(open));
  }
  std::erase_if(operators, [&](NodeId id) { return !needed.contains(id); });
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

}  // namespace farcall::server::models
