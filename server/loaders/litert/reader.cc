// Reads a .tflite or .circle file into graphs.
#include <algorithm>

#include "absl/strings/escaping.h"
#include "server/loaders/litert/file.h"
#include "server/loaders/litert/table.h"

namespace farcall::server::litert {
namespace {

// FlatBuffers' offsets have 31 bits, and the writer adds to the file.
constexpr size_t kLargestFile = 2000U << 20;
constexpr size_t kMostSubgraphs = 4096;

// By the type of the details. Circle put a case of its own among TFLite's.
std::string_view SchemeName(Format format, uint8_t details) {
  constexpr std::string_view kTflite[] = {"affine", "custom", "blockwise", "multi-axis"};
  constexpr std::string_view kCircle[] = {"affine", "custom", "mx", "blockwise"};
  if (details >= std::size(kTflite)) return "unknown";
  return format == Format::kCircle ? kCircle[details] : kTflite[details];
}

size_t InRange(int64_t index, size_t count, const char* what) {
  if (index >= 0 && std::cmp_less(index, count)) return index;
  throw Damaged("it refers to ", what, " ", index, ", but has ", count);
}

class ModelReader {
 public:
  ModelReader(std::string_view bytes, Format format)
      : format_(format),
        model_{bytes, circle() ? "circle" : "tflite"},
        file_(bytes),
        root_(Table::Root(file_)) {}

  Model Read() && {
    const auto version = root_.Scalar<uint32_t>(ModelField::kVersion);
    if (!circle() && version != kTfliteVersion) {
      throw Error(ErrorKind::kBadModule, Cat("the model's schema version is ", version,
                                             ", but Farcall reads version ", kTfliteVersion));
    }
    root_.Bytes(ModelField::kDescription);
    for (const Table& buffer : root_.Children(ModelField::kBuffers)) ReadBuffer(buffer);
    for (const Table& item : root_.Children(ModelField::kMetadata)) {
      item.Bytes(MetadataField::kName);
      InRange(item.Scalar<uint32_t>(MetadataField::kBuffer), has_data_.size(), "buffer");
    }
    for (const Table& opcode : root_.Children(ModelField::kOpcodes)) ReadOpcode(opcode);

    const std::vector<Table> subgraphs = root_.Children(ModelField::kSubgraphs);
    if (subgraphs.empty() || subgraphs.size() > kMostSubgraphs) {
      throw Damaged("it has ", subgraphs.size(), " subgraphs, not 1 to ", kMostSubgraphs);
    }
    model_.graphs.resize(subgraphs.size());
    const std::vector<Table> signatures = root_.Children(ModelField::kSignatures);
    for (size_t i = 1; i < subgraphs.size(); ++i) helpers_.insert(i);
    for (const Table& signature : signatures) {
      helpers_.erase(signature.Scalar<uint32_t>(SignatureField::kSubgraph));
    }
    for (size_t i = 0; i < subgraphs.size(); ++i) ReadGraph(subgraphs[i], model_.graphs[i]);
    ReadEntries(signatures);
    return std::move(model_);
  }

 private:
  bool circle() const { return format_ == Format::kCircle; }

  // A large model keeps its weights after the FlatBuffer. Offset 1 is a placeholder.
  void ReadBuffer(const Table& buffer) {
    const auto offset = buffer.Scalar<uint64_t>(BufferField::kOffset);
    const auto size = buffer.Scalar<uint64_t>(BufferField::kSize);
    if (offset > 1 && (offset > model_.file.size() || size > model_.file.size() - offset)) {
      throw Damaged("buffer ", has_data_.size(), " goes past the end of the file");
    }
    has_data_.push_back(!buffer.Bytes(BufferField::kData).empty() || (offset > 1 && size != 0));
  }

  // The code outgrew its first field, which older files have alone.
  void ReadOpcode(const Table& table) {
    const auto small = int32_t{table.Scalar<int8_t>(OpcodeField::kSmallCode)};
    const auto large = table.Scalar<int32_t>(OpcodeField::kCode);
    Opcode& opcode = opcodes_.emplace_back();
    opcode.code = large < 0 ? large : small < 0 ? small : std::max(small, large);
    opcode.version = table.Scalar<int32_t>(OpcodeField::kVersion, 1);
    opcode.name = table.Bytes(OpcodeField::kCustomName).substr(0, kLongestOperatorName);
    if (opcode.code != OperatorCode::kCustom) opcode.name = OperatorName(format_, opcode.code);
  }

  // An empty shape is a scalar's. It is an unknown one only if its writer marks the known ranks.
  static std::optional<std::vector<Axis>> ReadShape(const Table& tensor, bool marks_ranks) {
    const auto sizes = tensor.Vector<int32_t>(TensorField::kShape);
    const auto signature = tensor.Vector<int32_t>(TensorField::kShapeSignature);
    if (sizes.size() > internal::kMaxRank) throw Damaged("a tensor has ", sizes.size(), " axes");
    if (sizes.empty() && !tensor.Scalar<uint8_t>(TensorField::kHasRank) &&
        (marks_ranks || tensor.Target(TensorField::kShape) == 0)) {
      return std::nullopt;
    }
    std::vector<Axis> shape;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const bool dynamic = sizes[i] < 0 || (i < signature.size() && signature[i] < 0);
      shape.push_back({sizes[i] < 0 ? 1 : sizes[i], dynamic});
    }
    return shape;
  }

  std::optional<Quantization> ReadQuantization(const Table& table) const {
    Quantization read = {
        SchemeName(format_, table.Scalar<uint8_t>(QuantizationField::kDetailsType)),
        table.Vector<float>(QuantizationField::kScale),
        table.Vector<int64_t>(QuantizationField::kZeroPoint),
        table.Scalar<int32_t>(QuantizationField::kAxis)};
    if (read.scheme == "affine" && read.scale.empty()) return std::nullopt;
    if (read.scheme == "mx") {
      const Table details = table.Child(QuantizationField::kDetails);
      read.axis = details.Scalar<int32_t>(QuantizationField::kCircleMxAxis);
    }
    return read;
  }

  Node ReadTensor(const Table& table, bool marks_ranks) const {
    const auto dtype = table.Scalar<int8_t>(TensorField::kDtype);
    const TensorType type = {DtypeName(format_, dtype), ReadShape(table, marks_ranks),
                             ReadQuantization(table.Child(TensorField::kQuantization)),
                             table.Child(TensorField::kSparsity).position() != 0};
    Node node = {.name = std::string(table.Bytes(TensorField::kName)),
                 .type = type,
                 .table = table.position()};
    // Buffer 0 stands for none.
    const auto buffer = table.Scalar<uint32_t>(TensorField::kBuffer);
    if (buffer != 0 && has_data_[InRange(buffer, has_data_.size(), "buffer")]) {
      node.kind = Constant();
    }
    const bool has_data = node.As<Constant>() != nullptr;
    if (table.Scalar<uint8_t>(TensorField::kIsVariable)) node.kind = Variable();

    if (dtype < 0 || (circle() && dtype > kLastSharedDtype)) {
      node.obstacle = Cat(circle() ? "Circle's own dtype " : "the unknown ", type.dtype);
    } else if (circle() && type.quantization && type.quantization->scheme != "affine") {
      node.obstacle = Cat("Circle's ", type.quantization->scheme, " quantisation");
    } else if (circle() && table.Scalar<int8_t>(TensorField::kCircleCompression) != 0) {
      node.obstacle = "Circle's compressed weights";
    } else if (!circle() && table.Scalar<uint32_t>(TensorField::kTfliteExternalBuffer) != 0) {
      node.obstacle = "weights in another file";
    } else if (node.As<Variable>() && has_data) {
      node.obstacle = "a variable tensor that has first values";
    }
    return node;
  }

  std::vector<size_t> ReadCalls(int32_t code, const Table& options) const {
    // Their options name subgraphs in many ways, but never one that is an entry's.
    if (code == OperatorCode::kCall || code >= OperatorCode::kFirstStableHlo) {
      return {helpers_.begin(), helpers_.end()};
    }
    const bool two = code == OperatorCode::kIf || code == OperatorCode::kWhile;
    std::vector<size_t> calls(two ? 2 : code == OperatorCode::kCallOnce ? 1 : 0);
    for (int field = 0; field < std::ssize(calls); ++field) {
      calls[field] = InRange(options.Scalar<int32_t>(field), model_.graphs.size(), "subgraph");
      if (calls[field] == 0) throw Damaged("an operator calls the main subgraph");
    }
    return calls;
  }

  std::string ObstacleOf(const Table& table, const Opcode& opcode) const {
    if (opcode.code < 0) {
      return Cat(circle() ? "Circle's own operator " : "the unknown ", opcode.name);
    }
    if (table.Scalar<uint64_t>(OperatorField::kLargeOptionsOffset) > 1) {
      return "custom options outside the FlatBuffer";
    }
    const Table options = table.Child(OperatorField::kOptions);
    if (opcode.code == OperatorCode::kFullyConnected &&
        options.Scalar<int8_t>(FullyConnectedField::kWeightsFormat) ==
            kCircleShuffledFloatWeights) {
      return "Circle's weights format SHUFFLED16x1FLOAT32";
    }
    return "";
  }

  static std::vector<NodeId> ReadIds(const Table& table, int field, size_t tensor_count,
                                     bool optional = false) {
    std::vector<NodeId> ids = table.Vector<NodeId>(field);
    for (const NodeId id : ids) {
      if (!optional || id != kNoNode) InRange(id, tensor_count, "tensor");
    }
    return ids;
  }

  // Says what makes a tensor's value, which only one thing may.
  static Node& Define(Graph& graph, NodeId id) {
    Node& node = graph.nodes[id];
    if (node.As<Input>() || node.As<Operator>() || node.As<Part>()) {
      throw Damaged("the tensor ", graph.Mention(id), " gets its value twice");
    }
    return node;
  }

  void ReadOperator(const Table& table, size_t tensor_count, Graph& graph) const {
    const auto index = table.Scalar<uint32_t>(OperatorField::kOpcode);
    const Opcode& opcode = opcodes_[InRange(index, opcodes_.size(), "operator code")];
    std::vector<NodeId> results = ReadIds(table, OperatorField::kOutputs, tensor_count, true);
    std::erase(results, kNoNode);
    ReadIds(table, OperatorField::kIntermediates, tensor_count, true);
    table.Bytes(OperatorField::kCustomOptions);

    const NodeId id = results.size() == 1 ? results[0] : static_cast<NodeId>(graph.nodes.size());
    if (results.size() != 1) graph.nodes.emplace_back();
    Node& node = Define(graph, id);
    const Table options = table.Child(OperatorField::kOptions);
    const bool gathers = opcode.code == OperatorCode::kGather;
    node.kind = Operator{
        opcode,           results, ReadCalls(opcode.code, options),
        table.position(), index,   gathers ? options.Scalar<int32_t>(GatherField::kAxis) : 0};
    node.operands = ReadIds(table, OperatorField::kInputs, tensor_count, true);
    if (std::string obstacle = ObstacleOf(table, opcode); !obstacle.empty()) {
      node.obstacle = std::move(obstacle);
    }
    graph.operators.push_back(id);
    for (const NodeId result : results) {
      // Old converters left the shapes of a custom operator's results empty, for unknown.
      std::optional<std::vector<Axis>>& shape = graph.nodes[result].type->shape;
      if (opcode.code == OperatorCode::kCustom && shape && shape->empty()) shape.reset();
      if (result == id) continue;
      Define(graph, result).kind = Part();
      graph.nodes[result].operands = {id};
    }
  }

  void ReadGraph(const Table& table, Graph& graph) const {
    table.Bytes(SubgraphField::kName);
    const std::vector<Table> tensors = table.Children(SubgraphField::kTensors);
    const bool marks_ranks = std::ranges::any_of(
        tensors, [](const Table& tensor) { return tensor.Scalar<uint8_t>(TensorField::kHasRank); });
    for (const Table& tensor : tensors) graph.nodes.push_back(ReadTensor(tensor, marks_ranks));

    graph.inputs = ReadIds(table, SubgraphField::kInputs, tensors.size());
    for (const NodeId id : graph.inputs) Define(graph, id).kind = Input{graph.nodes[id].name};
    for (const Table& item : table.Children(SubgraphField::kOperators)) {
      ReadOperator(item, tensors.size(), graph);
    }
    for (const NodeId from : ReadIds(table, SubgraphField::kOutputs, tensors.size())) {
      graph.nodes.push_back({Output{graph.outputs.size()}, graph.nodes[from].name, {from}});
      graph.outputs.push_back(static_cast<NodeId>(graph.nodes.size() - 1));
    }
    if (circle() && table.Scalar<int8_t>(SubgraphField::kCircleChannelsFirst) != 0) {
      for (const NodeId id : graph.operators) {
        graph.nodes[id].obstacle = "Circle's data format CHANNELS_FIRST";
      }
    }
  }

  void ReadEntries(const std::vector<Table>& signatures) {
    std::vector<Entry>& entries = model_.entries;
    for (const Table& table : signatures) {
      const std::string_view key = table.Bytes(SignatureField::kKey);
      // A function's name is ASCII.
      Entry entry = {absl::CHexEscape({key.data(), key.size()}),
                     InRange(table.Scalar<uint32_t>(SignatureField::kSubgraph),
                             model_.graphs.size(), "subgraph")};
      const auto read_names = [&](int field, auto& names) {
        for (const Table& item : table.Children(field)) {
          names.emplace_back(InRange(item.Scalar<uint32_t>(SignatureField::kTensor),
                                     model_.graphs[entry.graph].nodes.size(), "tensor"),
                             item.Bytes(SignatureField::kTensorName));
        }
      };
      read_names(SignatureField::kInputs, entry.input_names);
      read_names(SignatureField::kOutputs, entry.output_names);
      if (!key.empty()) entries.push_back(std::move(entry));
    }
    if (std::ranges::count(entries, "main", &Entry::name) != 0) return;
    const auto first = std::ranges::find(entries, size_t{0}, &Entry::graph);
    Entry main = first == entries.end() ? Entry() : *first;
    main.name = "main";
    entries.insert(entries.begin(), std::move(main));
  }

  static constexpr size_t kLongestOperatorName = 256;

  const Format format_;
  Model model_;
  FlatFile file_;
  const Table root_;
  std::vector<bool> has_data_;  // Of each buffer.
  std::vector<Opcode> opcodes_;
  std::set<size_t> helpers_;  // The subgraphs that are no entry's.
};

}  // namespace

std::optional<Format> FormatOf(std::string_view file) {
  const std::string_view identifier = file.substr(std::min(file.size(), sizeof(Position)));
  if (identifier.starts_with(kTfliteIdentifier)) return Format::kTflite;
  if (identifier.starts_with(kCircleIdentifier)) return Format::kCircle;
  return std::nullopt;
}

Model ReadModel(std::string_view file) {
  const std::optional<Format> format = FormatOf(file);
  if (!format) {
    const char* cause =
        file.empty() ? "it is empty" : "it has neither the identifier TFL3 nor CIR0";
    throw Error(ErrorKind::kBadModule, Cat("it is not a TFLite or Circle model: ", cause));
  }
  if (file.size() > kLargestFile) {
    throw Error(ErrorKind::kUnsupported, Cat("a model may take ", kLargestFile >> 20,
                                             " MiB, but this one takes ", file.size() >> 20));
  }
  return ModelReader(file, *format).Read();
}

}  // namespace farcall::server::litert
