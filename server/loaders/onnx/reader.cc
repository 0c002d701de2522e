// Reads an .onnx file into graphs. It checks only what Farcall relies on: ONNX Runtime does the
// rest.
#include <algorithm>
#include <deque>

#include "common/onnx/fields.h"
#include "server/loaders/onnx/file.h"

namespace farcall::server::onnx {
namespace {

using farcall::onnx::AttributeField, farcall::onnx::Damaged, farcall::onnx::Field,
    farcall::onnx::FindField, farcall::onnx::ForEachField, farcall::onnx::GraphField,
    farcall::onnx::ModelField, farcall::onnx::NodeField, farcall::onnx::OpsetField,
    farcall::onnx::ShapeField, farcall::onnx::SparseTensorField, farcall::onnx::TensorField,
    farcall::onnx::TypeField, farcall::onnx::ValueField;
using models::Axis, models::Graph, models::Node, models::NodeId, models::TensorType;

constexpr size_t kLargestFile = INT32_MAX;  // Protobuf's limit.
constexpr int kMostTypeNesting = 8;
constexpr int kMostGraphNesting = farcall::onnx::kMostNesting / 3;

// Calls `visit` with the bytes of each field that has this number.
void ForEach(std::string_view message, int number,
             absl::FunctionRef<void(std::string_view)> visit) {
  ForEachField(message, [&](const Field& field) {
    if (field.number == number) visit(field.bytes);
  });
}

const Element* ElementIn(std::string_view message, int number) {
  return FindElement(static_cast<int>(FindField(message, number).integer), &Element::code);
}

ValueType ReadValueType(std::string_view type, int depth = 0) {
  using Kind = ValueType::Kind;
  ValueType read;
  if (depth == kMostTypeNesting) return read;
  ForEachField(type, [&](const Field& field) {
    const auto inner = [&](int number) {
      return std::vector{ReadValueType(FindField(field.bytes, number).bytes, depth + 1)};
    };
    if (field.number == TypeField::kTensor) {
      read = {Kind::kTensor, ElementIn(field.bytes, TypeField::kElement)};
    } else if (field.number == TypeField::kMap) {
      read = {Kind::kMap, ElementIn(field.bytes, TypeField::kMapKey), inner(TypeField::kMapValue)};
    } else if (field.number == TypeField::kSequence || field.number == TypeField::kOptional) {
      read = {field.number == TypeField::kSequence ? Kind::kSequence : Kind::kOptional, nullptr,
              inner(TypeField::kElement)};
    }
  });
  const bool needs_element = read.kind == Kind::kTensor || read.kind == Kind::kMap;
  return needs_element && read.element == nullptr ? ValueType() : read;
}

std::string NameOfType(const ValueType& type) {
  switch (type.kind) {
    case ValueType::Kind::kTensor:
      return std::string(type.element->dtype);
    case ValueType::Kind::kSequence:
      return Cat("sequence<", NameOfType(type.inner[0]), ">");
    case ValueType::Kind::kMap:
      return Cat("map<", type.element->dtype, ",", NameOfType(type.inner[0]), ">");
    case ValueType::Kind::kOptional:
      return Cat("optional<", NameOfType(type.inner[0]), ">");
    default:
      return "unknown";
  }
}

void AddAxis(std::vector<Axis>& shape, Axis axis) {
  if (shape.size() == internal::kMaxRank) throw Damaged("a tensor has more than 64 axes");
  shape.push_back(std::move(axis));
}

// A file has no size for a dynamic axis, so that is 1. Some write a size of -1, or the name "?".
TensorType ReadType(std::string_view type) {
  TensorType read = {NameOfType(ReadValueType(type))};
  const Field shape = FindField(FindField(type, TypeField::kTensor).bytes, TypeField::kShape);
  if (!shape.has_bytes) return read;
  read.shape.emplace();
  ForEach(shape.bytes, ShapeField::kAxes, [&](std::string_view axis) {
    const Field size = FindField(axis, ShapeField::kSize);
    const std::string_view name = FindField(axis, ShapeField::kName).bytes;
    const bool is_fixed = size.number != 0 && size.integer <= INT64_MAX;
    AddAxis(*read.shape, is_fixed ? Axis{static_cast<int64_t>(size.integer), false}
                                  : Axis{1, true, std::string(name == "?" ? "" : name)});
  });
  return read;
}

// `sizes` is the message that has the tensor's sizes, under the number `field`.
TensorType TypeOfData(std::string_view tensor, std::string_view sizes, int field) {
  const Element* element = ElementIn(tensor, TensorField::kElement);
  TensorType read = {std::string(element == nullptr ? "unknown" : element->dtype),
                     std::vector<Axis>()};
  farcall::onnx::ForEachInteger(sizes, field, [&](int64_t size) {
    if (size < 0) throw Damaged("a tensor of weights has the size ", size);
    AddAxis(*read.shape, {size, false});
  });
  return read;
}

// What all the graphs of a file share.
struct ModelParts {
  std::map<std::string_view, int32_t> opsets;  // By domain.
  std::deque<Graph> graphs;
};

class GraphReader {
 public:
  GraphReader(ModelParts& model, int depth)
      : model_(model), depth_(depth), graph_(model.graphs.emplace_back()) {
    if (depth > kMostGraphNesting) throw Damaged("its graphs nest too deep");
  }

  // Gives the names that the graph takes from the graphs around it.
  std::vector<std::string_view> Read(std::string_view graph) && {
    ForEach(graph, GraphField::kInitializers, [&](std::string_view tensor) {
      AddConstant(tensor, TypeOfData(tensor, tensor, TensorField::kSizes));
    });
    ForEach(graph, GraphField::kSparseInitializers, [&](std::string_view sparse) {
      const std::string_view values = FindField(sparse, SparseTensorField::kValues).bytes;
      TensorType type = TypeOfData(values, sparse, SparseTensorField::kSizes);
      type.sparse = true;
      AddConstant(values, std::move(type));
    });
    ForEach(graph, GraphField::kInputs, [&](std::string_view value) {
      const NodeId id = Declare(value);
      // An input that has weights is only a way to override them.
      if (graph_.nodes[id].As<models::Constant>()) return;
      Define(id).kind = models::Input{graph_.nodes[id].name};
      graph_.inputs.push_back(id);
    });
    ForEach(graph, GraphField::kNodes, [&](std::string_view node) { ReadOperator(node); });
    ForEach(graph, GraphField::kOutputs, [&](std::string_view value) {
      const NodeId from = Declare(value);
      const models::Output output = {graph_.outputs.size()};
      graph_.outputs.push_back(graph_.Add({output, graph_.nodes[from].name, {from}}));
    });
    ForEach(graph, GraphField::kValues, [&](std::string_view value) {
      if (ids_.contains(FindField(value, ValueField::kName).bytes)) Declare(value);
    });
    std::vector<std::string_view> outer;
    for (const auto& [name, id] : ids_) {
      if (graph_.nodes[id].As<models::Scratch>()) outer.push_back(name);
    }
    return outer;
  }

 private:
  NodeId IdOf(std::string_view name) {
    const auto [found, is_new] = ids_.try_emplace(name);
    if (is_new)
      found->second = graph_.Add({.name = std::string(name), .type = TensorType{"unknown"}});
    return found->second;
  }

  // The first type that a value is given is the one that counts.
  NodeId Declare(std::string_view value) {
    const NodeId id = IdOf(FindField(value, ValueField::kName).bytes);
    std::optional<TensorType>& type = graph_.nodes[id].type;
    if (type->dtype == "unknown") type = ReadType(FindField(value, ValueField::kType).bytes);
    return id;
  }

  Node& Define(NodeId id) {
    if (graph_.nodes[id].As<models::Scratch>()) return graph_.nodes[id];
    throw Damaged("the tensor ", graph_.Mention(id), " gets its value twice");
  }

  void AddConstant(std::string_view tensor, TensorType type) {
    Node& node = graph_.nodes[IdOf(FindField(tensor, TensorField::kName).bytes)];
    node.kind = models::Constant();
    node.type = std::move(type);
  }

  void ReadAttribute(std::string_view attribute, models::Operator& op,
                     std::vector<NodeId>& operands) {
    if (FindField(attribute, AttributeField::kName).bytes == "axis") {
      op.axis = static_cast<int64_t>(FindField(attribute, AttributeField::kInt).integer);
    }
    const Field tensor = FindField(attribute, AttributeField::kTensor);
    if (op.opcode.name == "Constant" && op.results.size() == 1 && tensor.has_bytes) {
      graph_.nodes[op.results[0]].type =
          TypeOfData(tensor.bytes, tensor.bytes, TensorField::kSizes);
    }
    for (const int number : {AttributeField::kGraph, AttributeField::kGraphs}) {
      ForEach(attribute, number, [&](std::string_view body) {
        op.calls.push_back(model_.graphs.size());
        for (const std::string_view name : GraphReader(model_, depth_ + 1).Read(body)) {
          operands.push_back(IdOf(name));
        }
      });
    }
  }

  void ReadOperator(std::string_view node) {
    std::string_view domain = FindField(node, NodeField::kDomain).bytes;
    if (domain == "ai.onnx") domain = "";
    models::Operator op = {.opcode = {.version = model_.opsets[domain],
                                      .name = std::string(FindField(node, NodeField::kType).bytes)},
                           .table = static_cast<uint32_t>(graph_.operators.size() + 1)};
    std::vector<NodeId> operands;
    ForEach(node, NodeField::kInputs, [&](std::string_view name) {
      operands.push_back(name.empty() ? models::kNoNode : IdOf(name));
    });
    ForEach(node, NodeField::kOutputs, [&](std::string_view name) {
      if (!name.empty()) op.results.push_back(IdOf(name));
    });
    ForEach(node, NodeField::kAttributes,
            [&](std::string_view attribute) { ReadAttribute(attribute, op, operands); });

    const NodeId id = op.results.size() == 1 ? op.results[0] : graph_.Add({});
    for (const NodeId result : op.results) {
      if (result == id) continue;
      Define(result).kind = models::Part();
      graph_.nodes[result].operands = {id};
    }
    Define(id).kind = std::move(op);
    graph_.nodes[id].operands = std::move(operands);
    graph_.operators.push_back(id);
  }

  ModelParts& model_;
  const int depth_;
  Graph& graph_;
  std::map<std::string_view, NodeId> ids_;
};

}  // namespace

models::Model ReadModel(std::string_view file) {
  if (file.size() > kLargestFile) {
    throw Error(ErrorKind::kUnsupported,
                "an .onnx file may take 2 GiB; save the model with its weights as external data");
  }
  const Field graph = FindField(file, ModelField::kGraph);
  if (!graph.has_bytes) {
    throw Error(ErrorKind::kBadModule,
                Cat("it is not an ONNX model: ", file.empty() ? "it is empty" : "it has no graph"));
  }
  ModelParts parts;
  ForEach(file, ModelField::kOpsets, [&](std::string_view opset) {
    const std::string_view domain = FindField(opset, OpsetField::kDomain).bytes;
    parts.opsets[domain == "ai.onnx" ? "" : domain] =
        static_cast<int32_t>(FindField(opset, OpsetField::kVersion).integer);
  });
  if (parts.opsets.empty()) throw Damaged("it names no operator set");
  const std::vector<std::string_view> missing = GraphReader(parts, 0).Read(graph.bytes);
  if (!missing.empty()) {
    const Graph& main = parts.graphs[0];
    const auto id = std::ranges::find(main.nodes, missing[0], &Node::name) - main.nodes.begin();
    throw Damaged("nothing gives ", main.Mention(static_cast<NodeId>(id)), " a value");
  }
  return {.file = file,
          .format = "onnx",
          .graphs = {std::make_move_iterator(parts.graphs.begin()),
                     std::make_move_iterator(parts.graphs.end())},
          .entries = {{.name = "main"}}};
}

std::map<std::string, ValueType> ReadInputTypes(std::string_view file) {
  std::map<std::string, ValueType> types;
  ForEach(FindField(file, ModelField::kGraph).bytes, GraphField::kInputs,
          [&](std::string_view value) {
            types.emplace(FindField(value, ValueField::kName).bytes,
                          ReadValueType(FindField(value, ValueField::kType).bytes));
          });
  return types;
}

}  // namespace farcall::server::onnx
