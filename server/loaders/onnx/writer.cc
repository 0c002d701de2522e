// Writes a model again with other outputs, and without the operators that those do not need.
#include <set>

#include "common/onnx/fields.h"
#include "server/loaders/onnx/file.h"

namespace farcall::server::onnx {
namespace {

using farcall::onnx::BytesField, farcall::onnx::Field, farcall::onnx::FindField,
    farcall::onnx::ForEachField, farcall::onnx::GraphField, farcall::onnx::ModelField,
    farcall::onnx::ValueField;

std::string WriteGraph(std::string_view old, const models::Graph& graph) {
  std::set<uint32_t> kept;
  for (const models::NodeId id : graph.operators)
    kept.insert(graph.nodes[id].As<models::Operator>()->table);
  std::set<std::string_view> outputs;
  for (const models::NodeId id : graph.Results())
    outputs.insert(graph.nodes[graph.nodes[id].from()].name);

  std::string written;
  uint32_t place = 0;
  ForEachField(old, [&](const Field& field) {
    if (field.number == GraphField::kNodes && !kept.contains(++place)) return;
    if (field.number == GraphField::kOutputs &&
        outputs.erase(FindField(field.bytes, ValueField::kName).bytes) == 0)
      return;
    written += field.whole;
  });
  // ONNX Runtime works out the type of an output that has only a name.
  for (const std::string_view name : outputs) {
    written += BytesField(GraphField::kOutputs, BytesField(ValueField::kName, name));
  }
  return written;
}

}  // namespace

std::string WriteModel(const models::Model& model, const models::Graph& graph) {
  std::string written;
  ForEachField(model.file, [&](const Field& field) {
    if (field.number != ModelField::kGraph) written += field.whole;
  });
  return written += BytesField(ModelField::kGraph,
                               WriteGraph(FindField(model.file, ModelField::kGraph).bytes, graph));
}

}  // namespace farcall::server::onnx
