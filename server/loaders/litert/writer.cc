// Writes a graph as a TFLite file.
//
// The new file is a few tables, followed by the whole of the old one. Offsets in a FlatBuffer point
// forwards, so the new tables can use the old operators, options and weights where they lie, and
// Farcall needs no schema for those. The tables in which Circle differs are always made anew.
#include <algorithm>
#include <memory>

#include "server/loaders/litert/file.h"
#include "server/loaders/litert/table.h"

namespace farcall::server::litert {
namespace {

using Offset = flatbuffers::Offset<void>;

// What converters align weights to.
constexpr size_t kWeightAlignment = 16;
// Room for the new tables of most models, so that the builder need not move the old file.
constexpr size_t kRoomForTables = 1 << 20;
// It names operators by their places, which pruning changes. TFLite can do without it.
constexpr std::string_view kOrderMetadata = "model_control_dependencies";

constexpr flatbuffers::voffset_t Slot(int field) { return 2 * (field + 2); }

class TfliteWriter {
 public:
  explicit TfliteWriter(const Model& model)
      : model_(model),
        file_(model.file),
        root_(Table::Root(file_)),
        builder_(model.file.size() + kRoomForTables, nullptr, false, kWeightAlignment) {
    builder_.PreAlign(model.file.size(), kWeightAlignment);
    builder_.PushBytes(reinterpret_cast<const uint8_t*>(model.file.data()), model.file.size());
    old_file_ = builder_.GetSize();
  }

  TfliteFile Write(const Graph& main) {
    old_buffer_count_ = std::max<size_t>(root_.Children(ModelField::kBuffers).size(), 1);
    opcodes_.resize(root_.Children(ModelField::kOpcodes).size());
    // Operators call subgraphs by their places, so those that are not needed stay, empty.
    std::vector<Offset> subgraphs = {Subgraph(main, main.Computed())};
    for (const size_t index : model_.CalledBy(main)) {
      while (subgraphs.size() < index) subgraphs.push_back(Subgraph({}, {}));
      const Graph& graph = model_.graphs[index];
      std::vector<NodeId> results;
      for (const NodeId output : graph.Results()) results.push_back(graph.nodes[output].from());
      subgraphs.push_back(Subgraph(graph, results));
    }
    std::vector<Offset> metadata;
    for (const Table& item : root_.Children(ModelField::kMetadata)) {
      if (item.Bytes(MetadataField::kName) != kOrderMetadata)
        metadata.push_back(Old(item.position()));
    }
    const Offset root = NewTable({{ModelField::kOpcodes, Opcodes()},
                                  {ModelField::kSubgraphs, List(subgraphs)},
                                  {ModelField::kBuffers, Buffers()},
                                  {ModelField::kMetadata, List(metadata)}},
                                 [&] { Set(ModelField::kVersion, kTfliteVersion); });
    builder_.Finish(root, kTfliteIdentifier.data());

    const auto bytes = std::make_shared<flatbuffers::DetachedBuffer>(builder_.Release());
    int64_t size = std::ssize(*bytes);
    for (const flatbuffers::uoffset_t from_end : file_offsets_) {
      uint8_t* const field = bytes->data() + size - from_end;
      flatbuffers::WriteScalar(field, flatbuffers::ReadScalar<uint64_t>(field) + size - old_file_);
    }
    TfliteFile written = {
        Tensor::Wrap({bytes->data(), kCpu, 1, DataTypeOf<uint8_t>(), &size}, bytes)};
    for (const flatbuffers::uoffset_t from_end : state_bytes_) {
      written.state_bytes.push_back(size - from_end);
    }
    return written;
  }

 private:
  // The builder counts from the end.
  Offset Old(Position position) const { return position == 0 ? 0 : old_file_ - position; }

  // Adds the length of an old vector to TfliteFile::state_bytes.
  void NoteLength(const Table& old, int field) {
    if (old.Bytes(field).empty()) return;
    for (Position i = 0; i < sizeof(Position); ++i) {
      state_bytes_.push_back(Old(old.Target(field) + i).o);
    }
  }

  template <typename T>
  Offset List(const std::vector<T>& items) {
    return builder_.CreateVector(items).Union();
  }

  template <typename T>
  void Set(int field, T value) {
    builder_.AddElement(Slot(field), value);
  }

  template <typename SetScalars>
  Offset NewTable(std::initializer_list<std::pair<int, Offset>> children, SetScalars set_scalars) {
    const flatbuffers::uoffset_t start = builder_.StartTable();
    set_scalars();
    for (const auto& [field, child] : children) builder_.AddOffset(Slot(field), child);
    return builder_.EndTable(start);
  }

  // Weights that lie after the FlatBuffer are found by their offsets in the file, which move.
  Offset Buffers() {
    std::vector<Offset> buffers;
    for (const Table& old : root_.Children(ModelField::kBuffers)) {
      const auto offset = old.Scalar<uint64_t>(BufferField::kOffset);
      buffers.push_back(offset <= 1 ? Old(old.position()) : NewTable({}, [&] {
        Set(BufferField::kSize, old.Scalar<uint64_t>(BufferField::kSize));
        Set(BufferField::kOffset, offset);
        file_offsets_.push_back(builder_.GetSize());
      }));
    }
    if (buffers.empty()) buffers.push_back(NewTable({}, [] {}));
    for (const std::string& data : added_buffers_) {
      builder_.ForceVectorAlignment(data.size(), 1, kWeightAlignment);
      const Offset bytes = List(std::vector<uint8_t>(data.begin(), data.end()));
      buffers.push_back(NewTable({{BufferField::kData, bytes}}, [] {}));
    }
    return List(buffers);
  }

  // LiteRT refuses an unknown code even if nothing uses it, so the unused ones have become ADD.
  Offset Opcodes() {
    std::vector<Offset> tables;
    for (const Opcode& opcode : opcodes_) {
      const bool custom = opcode.code == OperatorCode::kCustom;
      const Offset name = custom ? builder_.CreateString(opcode.name).Union() : 0;
      tables.push_back(NewTable({{OpcodeField::kCustomName, name}}, [&] {
        Set<int8_t>(OpcodeField::kSmallCode,
                    std::min<int>(opcode.code, OperatorCode::kSeeLargeCode));
        Set(OpcodeField::kCode, opcode.code);
        Set(OpcodeField::kVersion, opcode.version);
      }));
    }
    return List(tables);
  }

  // LiteRT finds inputs and outputs by their names, which in the file may be absent or alike.
  Offset TensorOf(const Node& node, const std::string& name) {
    std::vector<int32_t> sizes;
    std::vector<int32_t> signature;
    for (const Axis& axis : node.type->shape.value_or(std::vector<Axis>())) {
      sizes.push_back(static_cast<int32_t>(axis.size));
      signature.push_back(axis.dynamic ? -1 : sizes.back());
    }
    // A tensor with an obstacle is not used, or RequireWritable would have refused it. It becomes
    // float32 with no data.
    const Table old(file_, node.obstacle.empty() ? node.table : 0);
    const auto kept = [&](int field) { return std::pair(field, Old(old.Target(field))); };
    return NewTable(
        {{TensorField::kShape, List(sizes)},
         {TensorField::kShapeSignature, sizes == signature ? Offset() : List(signature)},
         {TensorField::kName, builder_.CreateString(name).Union()},
         kept(TensorField::kQuantization),
         kept(TensorField::kSparsity),
         kept(TensorField::kVariants)},
        [&] {
          Set(TensorField::kDtype, node.table == 0
                                       ? DtypeCode(node.type->dtype)
                                       : old.Scalar<int8_t>(TensorField::kDtype, kFloat32Dtype));
          Set<uint8_t>(TensorField::kHasRank, node.type->shape.has_value());
          if (old.Scalar<uint8_t>(TensorField::kIsVariable) != 0) {
            Set<uint8_t>(TensorField::kIsVariable, 1);
            state_bytes_.push_back(builder_.GetSize());
          }
          if (node.As<Constant>() && node.table != 0) {
            Set(TensorField::kBuffer, old.Scalar<uint32_t>(TensorField::kBuffer));
          } else if (node.As<Constant>()) {
            Set<uint32_t>(TensorField::kBuffer, old_buffer_count_ + added_buffers_.size());
            added_buffers_.push_back(node.As<Constant>()->added);
          }
        });
  }

  // Of the operators that Farcall adds, only SHAPE needs options.
  Offset AddedOperator(const Opcode& opcode, Offset inputs, Offset outputs) {
    const bool is_shape = opcode.code == OperatorCode::kShape;
    const Offset options =
        is_shape ? NewTable({}, [&] { Set(ShapeField::kDtype, DtypeCode("int32")); }) : Offset();
    opcodes_.push_back(opcode);
    return NewTable({{OperatorField::kInputs, inputs},
                     {OperatorField::kOutputs, outputs},
                     {OperatorField::kOptions, options}},
                    [&] {
                      Set<uint32_t>(OperatorField::kOpcode, opcodes_.size() - 1);
                      if (is_shape) Set(OperatorField::kOptionsType, kShapeOptionsType);
                    });
  }

  Offset Subgraph(const Graph& graph, const std::vector<NodeId>& results) {
    // The file's tensors keep their places, and those that Farcall added follow.
    std::vector<Offset> tensors;
    std::vector<int32_t> places;
    for (const Node& node : graph.nodes) {
      places.push_back(static_cast<int32_t>(tensors.size()));
      if (node.type) tensors.push_back(TensorOf(node, Cat("%", places.size() - 1)));
    }
    const auto list = [&](std::vector<NodeId> ids) {
      for (NodeId& id : ids) id = places[id];
      return List(ids);
    };
    std::vector<Offset> operators;
    for (const NodeId id : graph.operators) {
      const Operator& op = *graph.nodes[id].As<Operator>();
      if (op.table != 0) {
        opcodes_[op.opcode_index] = op.opcode;
        operators.push_back(Old(op.table));
        NoteLength(Table(file_, op.table), OperatorField::kMutatedInputs);
        NoteLength(Table(file_, op.table), OperatorField::kIntermediates);
        continue;
      }
      operators.push_back(
          AddedOperator(op.opcode, list(graph.nodes[id].operands), list(op.results)));
    }
    return NewTable({{SubgraphField::kTensors, List(tensors)},
                     {SubgraphField::kInputs, list(graph.inputs)},
                     {SubgraphField::kOutputs, list(results)},
                     {SubgraphField::kOperators, List(operators)}},
                    [] {});
  }

  const Model& model_;
  FlatFile file_;
  const Table root_;
  flatbuffers::FlatBufferBuilder builder_;
  flatbuffers::uoffset_t old_file_ = 0;               // Where it begins.
  std::vector<flatbuffers::uoffset_t> file_offsets_;  // The fields that count from there.
  std::vector<flatbuffers::uoffset_t> state_bytes_;
  std::vector<Opcode> opcodes_;
  size_t old_buffer_count_ = 0;
  std::vector<std::string> added_buffers_;
};

void RefuseObstacles(const Graph& graph) {
  const auto check = [&](NodeId id) {
    if (id == kNoNode || graph.nodes[id].obstacle.empty()) return;
    throw Error(ErrorKind::kUnsupported,
                Cat("LiteRT cannot run ", graph.nodes[id].obstacle, ", in ", graph.Mention(id)));
  };
  for (const NodeId id : graph.operators) {
    check(id);
    std::ranges::for_each(graph.nodes[id].operands, check);
    std::ranges::for_each(graph.nodes[id].As<Operator>()->results, check);
  }
  std::ranges::for_each(graph.inputs, check);
  std::ranges::for_each(graph.Computed(), check);
}

}  // namespace

void RequireWritable(const Model& model, const Graph& graph) {
  RefuseObstacles(graph);
  for (const size_t index : model.CalledBy(graph)) RefuseObstacles(model.graphs[index]);
}

TfliteFile WriteTflite(const Model& model, const Graph& graph) {
  return TfliteWriter(model).Write(graph);
}

}  // namespace farcall::server::litert
