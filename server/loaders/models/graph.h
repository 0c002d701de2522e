// A model of any format as graphs of nodes, after the Circle IR of Samsung's ONE. A node stands for
// a value and for what makes it, and its operands are other nodes. Failure is thrown as a
// farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_MODELS_GRAPH_H_
#define FARCALL_SERVER_LOADERS_MODELS_GRAPH_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "farcall/tensor.h"

namespace farcall::server::models {

// An index into Graph::nodes. In a format that numbers its tensors, tensor N is node N.
using NodeId = int32_t;
// An optional operand that is left out.
inline constexpr NodeId kNoNode = -1;

// real = scale * (stored - zero_point), with one of each, or one for each index along `axis`.
struct Quantization {
  std::string_view scheme;  // "affine". Farcall only reports the others: "mx", "blockwise", ...
  std::vector<float> scale;
  std::vector<int64_t> zero_point;
  int32_t axis = 0;
};

struct Axis {
  int64_t size;  // Of a dynamic one, the size that the model was saved with.
  bool dynamic;
  std::string name;  // Dynamic axes that share one are meant to have the same size.
};

struct TensorType {
  bool is_string() const { return dtype == "string"; }

  std::string dtype;                       // "float32", but also "string" and "sequence<int8>".
  std::optional<std::vector<Axis>> shape;  // Empty for a scalar, and absent if the rank is unknown.
  std::optional<Quantization> quantization;
  bool sparse = false;
};

struct Opcode {
  int32_t code = 0;  // Circle's own are negative.
  int32_t version = 1;
  std::string name;  // A custom operator's is its own.
};

// The kinds of node. Only an Operator is one in the file.

struct Scratch {};  // Nothing writes it.
struct Constant {
  std::string added;  // Its data, if Farcall added it. The file has that of the others.
};
struct Variable {};  // An operator keeps its state here.
struct Input {
  std::string name;  // What the function calls it, which may differ from its tensor's name.
};
// With one result, it is that value. With more, each is a Part, and it has no type of its own.
struct Operator {
  Opcode opcode;
  std::vector<NodeId> results;
  std::vector<size_t> calls;  // The graphs that it may run.
  uint32_t table = 0;         // Its position in the file. 0 if Farcall added it.
  uint32_t opcode_index = 0;  // In the file's list.
  int64_t axis = 0;           // Of one that gathers or scatters along an axis.
};
struct Part {};  // Its one operand is the operator.
// Its one operand is where it takes its value from.
struct Output {
  bool indexed() const { return index.has_value(); }

  std::optional<size_t> index;  // Its place among the results. Without one, it is not returned.
};

struct Node {
  NodeId from() const { return operands.front(); }

  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(&kind);
  }

  // Calls whichever of `cases` takes its kind.
  template <typename... Cases>
  auto Visit(Cases... cases) const {
    struct Visitor : Cases... {
      using Cases::operator()...;
    };
    return std::visit(Visitor{cases...}, kind);
  }

  std::variant<Scratch, Constant, Variable, Input, Operator, Part, Output> kind;
  std::string name;
  std::vector<NodeId> operands;
  std::optional<TensorType> type;  // Only a node that is a tensor has one.
  uint32_t table = 0;              // The position of that tensor in the file. 0 if it is not there.
  // What it has that cannot be handed to a TFLite runtime: "Circle's own operator GRU".
  std::string obstacle;
};

struct Graph {
  NodeId Add(Node node);

  // The indexed outputs, in index order.
  std::vector<NodeId> Results() const;
  // The nodes that those take their values from, each once, and without the graph's inputs.
  std::vector<NodeId> Computed() const;
  // "%12 (conv1/relu)", for messages.
  std::string Mention(NodeId id) const;

  // Returns these instead, in this order. Each is an output's name or index, an inner tensor's
  // name, or "%" and a tensor's id.
  void PickOutputs(std::span<const std::string> wanted);
  // Drops the operators that no result depends on.
  void Prune();

  std::vector<Node> nodes;
  std::vector<NodeId> inputs;
  std::vector<NodeId> operators;  // In the order that they run.
  std::vector<NodeId> outputs;
};

// A way into a model: `main`, or a signature.
struct Entry {
  std::string name;
  size_t graph = 0;
  // The signature's names for the graph's inputs and outputs.
  std::vector<std::pair<NodeId, std::string>> input_names;
  std::vector<std::pair<NodeId, std::string>> output_names;
};

struct Model {
  // A copy of the entry's graph, with its names.
  Graph GraphOf(const Entry& entry) const;
  // The graphs that running `graph` may run too, leaving out calls with the code `ignored`.
  std::set<size_t> CalledBy(const Graph& graph, std::optional<int32_t> ignored = {}) const;
  // Whether some operator is there only for its effect, such as assigning to a variable.
  bool HasEffects() const;

  std::string_view file;    // Borrowed.
  std::string_view format;  // "tflite", "circle" or "onnx"
  std::vector<Graph> graphs;
  std::vector<Entry> entries;
};

}  // namespace farcall::server::models

#endif  // FARCALL_SERVER_LOADERS_MODELS_GRAPH_H_
