#include "server/loaders/litert/rewrite.h"

#include <algorithm>

#include "common/value/status.h"
#include "server/loaders/litert/engine.h"
#include "server/loaders/litert/schema.h"

namespace farcall::server::litert {
namespace {

// Those that CONCATENATION takes.
constexpr std::string_view kPaddedDtypes[] = {"bool",  "float16", "float32", "int8",  "int16",
                                              "int32", "int64",   "uint8",   "uint32"};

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

Opcode Builtin(int32_t code) { return {.code = code, .name = OperatorName(Format::kTflite, code)}; }
Opcode Custom(const char* name) { return {.code = OperatorCode::kCustom, .name = name}; }

TensorType VectorOf(const std::string& dtype, bool dynamic) {
  return {dtype, std::vector<Axis>{{1, dynamic}}};
}

// Adds an operator that runs last, and has the one result `result`.
NodeId Append(Graph& graph, Opcode opcode, std::vector<NodeId> operands, Node result) {
  const NodeId id = graph.operators.emplace_back(graph.Add(std::move(result)));
  graph.nodes[id].kind = Operator{std::move(opcode), {id}};
  graph.nodes[id].operands = std::move(operands);
  return id;
}

NodeId AppendShapeOf(Graph& graph, NodeId tensor) {
  return Append(graph, Builtin(OperatorCode::kShape), {tensor}, {.type = VectorOf("int32", true)});
}

NodeId AppendPadded(Graph& graph, NodeId tensor) {
  const std::string dtype = graph.nodes[tensor].type->dtype;
  const auto constant = [&](const std::string& type, char byte) {
    return graph.Add({.kind = Constant{std::string(ParseDataType(type)->bits / 8, byte)},
                      .type = VectorOf(type, false)});
  };
  const Node vector = {.type = VectorOf(dtype, true)};
  const NodeId minus_one = constant("int32", '\xff');
  const NodeId flat = Append(graph, Builtin(OperatorCode::kReshape), {tensor, minus_one}, vector);
  return Append(graph, Builtin(OperatorCode::kConcatenation), {flat, constant(dtype, 0)}, vector);
}

void Return(Graph& graph, NodeId from) {
  const size_t index = graph.Results().size();
  graph.outputs.push_back(graph.Add({.kind = Output{index}, .operands = {from}}));
}

}  // namespace

void QuantizeInputs(Graph& graph) {
  std::vector<NodeId> first;
  for (NodeId& input : graph.inputs) {
    if (!IsQuantized(graph, input)) continue;
    const NodeId stored = std::exchange(input, graph.Add(RealTwin(graph.nodes[input])));
    graph.nodes[input].kind = std::exchange(graph.nodes[stored].kind,
                                            Operator{Builtin(OperatorCode::kQuantize), {stored}});
    graph.nodes[stored].operands = {input};
    first.push_back(stored);
  }
  graph.operators.insert(graph.operators.begin(), first.begin(), first.end());
}

void DequantizeResults(Graph& graph) {
  for (const NodeId output : graph.Results()) {
    const NodeId stored = graph.nodes[output].from();
    if (!IsQuantized(graph, stored)) continue;
    const NodeId real =
        Append(graph, Builtin(OperatorCode::kDequantize), {stored}, RealTwin(graph.nodes[stored]));
    graph.nodes[output].operands = {real};
  }
}

void SinkResults(Graph& graph) {
  std::vector<NodeId> operands;
  for (const NodeId id : graph.Computed()) {
    const bool is_padded = IsSunkPadded(*graph.nodes[id].type);
    if (is_padded) operands.push_back(AppendPadded(graph, AppendShapeOf(graph, id)));
    operands.push_back(is_padded ? AppendPadded(graph, id) : id);
  }
  graph.outputs.clear();
  Return(graph, Append(graph, Custom(kSinkOperator), std::move(operands),
                       {.type = VectorOf("int32", false)}));
}

bool IsSunkPadded(const TensorType& type) {
  return std::ranges::count(kPaddedDtypes, type.dtype) != 0;
}

NodeId ReturnShapeOf(Graph& graph, NodeId tensor) {
  const NodeId shape = AppendShapeOf(graph, tensor);
  Return(graph, shape);
  return shape;
}

std::vector<NodeId> AddClocks(Graph& graph) {
  const auto add_clock = [&] {
    graph.operators.push_back(graph.Add({.kind = Operator{Custom(kClockOperator)}}));
  };
  const std::vector<NodeId> operators = std::exchange(graph.operators, {});
  std::vector<NodeId> timed;
  add_clock();
  for (const NodeId id : operators) {
    graph.operators.push_back(id);
    if (UnpacksWeights(graph, id)) continue;
    timed.push_back(id);
    add_clock();
  }
  return timed;
}

bool UnpacksWeights(const Graph& graph, NodeId id) {
  // Weights may be both sparse and quantised.
  for (int steps = 0; steps < 2; ++steps) {
    const Node& node = graph.nodes[id];
    const auto* op = node.As<Operator>();
    if (op == nullptr || node.operands.size() != 1 || node.from() == kNoNode) return false;
    if (op->opcode.code != OperatorCode::kDequantize && op->opcode.code != OperatorCode::kDensify) {
      return false;
    }
    id = node.from();
    if (graph.nodes[id].As<Constant>()) return true;
  }
  return false;
}

}  // namespace farcall::server::litert
