#include "server/loaders/litert/program.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "common/value/elements.h"
#include "common/value/status.h"
#include "server/loaders/litert/file.h"
#include "server/loaders/litert/rewrite.h"

namespace farcall::server::litert {
namespace {

// These choose the sizes of their results by operands that need not look like a shape.
constexpr const char* kResizers =
    " NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 RANGE SEGMENT_SUM UNIQUE WHERE ";
// The paddings of a tensor of eight axes.
constexpr int64_t kMostSizesInOperand = 16;

// Whether it is worked out at run time, and could be a shape, an axis or the like.
bool MayHoldSizes(const Node& node) {
  if (node.As<Constant>() || (node.type->dtype != "int32" && node.type->dtype != "int64")) {
    return false;
  }
  int64_t count = 1;
  for (const Axis& axis : node.type->shape.value_or(std::vector<Axis>())) {
    count = std::min(count * axis.size, kMostSizesInOperand + 1);
  }
  return count <= kMostSizesInOperand;
}

std::vector<Shape> ShapesOf(const std::vector<Buffer>& buffers) {
  std::vector<Shape> shapes;
  shapes.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    shapes.push_back(buffer.string_shape.value_or(buffer.tensor.shape()));
  }
  return shapes;
}

std::vector<int32_t> Int32sOf(std::string_view bytes) {
  std::vector<int32_t> numbers(bytes.size() / sizeof(int32_t));
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(int32_t));
  return numbers;
}

Error Malformed(const std::string& result) {
  return Error(ErrorKind::kRaised, Cat("LiteRT gave ", result, " less data than its shape holds"));
}

// TFLite packs strings as their count, the offset of each and of the end, and then their bytes.
RetValue UnpackStrings(const Sunk& sunk, const std::string& result) {
  Strings strings = {sunk.shape};
  const size_t count = internal::CheckedByteSize(sunk.shape, DataTypeOf<uint8_t>());
  const std::string_view bytes = sunk.bytes;
  const std::vector<int32_t> header = Int32sOf(bytes.substr(0, (count + 2) * sizeof(int32_t)));
  for (size_t i = 1; i <= count; ++i) {
    if (header.size() != count + 2 || std::cmp_less(header[0], count) || header[i] < 0 ||
        header[i] > header[i + 1] || std::cmp_greater(header[i + 1], sunk.bytes.size())) {
      throw Malformed(result);
    }
    strings.items.push_back(sunk.bytes.substr(header[i], header[i + 1] - header[i]));
  }
  return strings.ToValue();
}

}  // namespace

bool MayNeedSink(const Graph& graph) {
  const auto may_resize = [&](NodeId id) {
    const Operator& op = *graph.nodes[id].As<Operator>();
    const bool runs_graphs = !op.calls.empty() && op.opcode.code != OperatorCode::kCallOnce;
    return runs_graphs || op.opcode.code == OperatorCode::kCustom ||
           absl::StrContains(kResizers, Cat(" ", op.opcode.name, " ")) ||
           std::ranges::any_of(graph.nodes[id].operands, [&](NodeId operand) {
             if (operand == kNoNode) return false;
             const Node& node = graph.nodes[operand];
             return node.type->is_string() || node.type->dtype == "resource" || MayHoldSizes(node);
           });
  };
  return AlwaysNeedsSink(graph) || std::ranges::any_of(graph.operators, may_resize);
}

bool AlwaysNeedsSink(const Graph& graph) {
  return std::ranges::any_of(graph.Computed(), [&](NodeId id) {
    return graph.nodes[id].type->is_string() || graph.nodes[id].As<Variable>() != nullptr;
  });
}

Buffer PackStrings(const Strings& strings) {
  size_t end = (strings.items.size() + 2) * sizeof(int32_t);
  std::vector<int32_t> header = {static_cast<int32_t>(strings.items.size()),
                                 static_cast<int32_t>(end)};
  for (const std::string& item : strings.items)
    header.push_back(static_cast<int32_t>(end += item.size()));
  if (end > INT32_MAX)
    ThrowIfError(BadArgument("LiteRT takes under 2 GiB of strings in one input"));
  Tensor packed = Tensor::Empty({static_cast<int64_t>(end)}, DataTypeOf<uint8_t>());
  char* const bytes = BytesOf(packed).data();
  std::memcpy(bytes, header.data(), header.size() * sizeof(int32_t));
  size_t place = 1;
  for (const std::string& item : strings.items) std::ranges::copy(item, bytes + header[place++]);
  return {std::move(packed), strings.shape};
}

WrittenGraph::WrittenGraph(const Model& model, Graph given, Delivery how)
    : graph(given), delivery(how) {
  if (delivery == Delivery::kThroughSink) SinkResults(given);
  file = WriteTflite(model, given);
}

Program::Program(const Engine& engine, std::shared_ptr<const WrittenGraph> from,
                 const CompileOptions& options, const std::vector<Buffer>& inputs)
    : written(std::move(from)),
      input_shapes(ShapesOf(inputs)),
      compiled(engine.Compile(
          written->file, options, input_shapes,
          written->delivery == Delivery::kInPlace ? written->graph.Computed().size() : 1)),
      output_shapes(compiled->OutputShapes()) {}

bool Program::Takes(const std::vector<Buffer>& inputs) const {
  return !has_failed && input_shapes == ShapesOf(inputs);
}

BoundProgram::BoundProgram(std::shared_ptr<Program> program, const std::vector<Buffer>& inputs)
    : buffers_(inputs) {
  const Graph& graph = program->written->graph;
  if (program->written->delivery == Delivery::kThroughSink) {
    buffers_.push_back({Tensor::Empty({1}, DataTypeOf<int32_t>())});
  } else {
    for (const NodeId id : graph.Computed()) {
      const Shape& shape = program->output_shapes[outputs_.size()];
      buffers_.push_back({Tensor::Empty(shape, *ParseDataType(graph.nodes[id].type->dtype))});
      outputs_[id] = buffers_.back().tensor;
    }
  }
  Replace(std::move(program));
}

void BoundProgram::Replace(std::shared_ptr<Program> program) {
  run_ = program->compiled->Bind(buffers_);
  program_ = std::move(program);
}

void BoundProgram::Run(uint64_t times) {
  try {
    run_(times);
  } catch (const Error&) {
    program_->has_failed = true;
    throw;
  }
  program_->has_run = true;
}

std::map<NodeId, RetValue> BoundProgram::Results() const {
  if (program_->written->delivery == Delivery::kThroughSink) return SunkResults();
  // LiteRT does not object if a result turns out smaller than the tensor that was made for it.
  if (program_->compiled->OutputShapes() != program_->output_shapes) {
    program_->has_failed = true;
    throw Error(
        ErrorKind::kUnsupported,
        "LiteRT changed the shape of a result as the model ran, where Farcall did not foresee it");
  }
  return {outputs_.begin(), outputs_.end()};
}

std::map<NodeId, RetValue> BoundProgram::SunkResults() const {
  const Graph& graph = program_->written->graph;
  const std::vector<Sunk>& sunk = program_->compiled->sunk();
  std::map<NodeId, RetValue> results;
  size_t next = 0;
  for (const NodeId id : graph.Computed()) {
    const TensorType& type = *graph.nodes[id].type;
    if (type.is_string()) {
      results[id] = UnpackStrings(sunk.at(next++), graph.Mention(id));
      continue;
    }
    Shape shape = sunk.at(next).shape;
    if (IsSunkPadded(type)) {
      const std::vector<int32_t> sizes = Int32sOf(sunk.at(next++).bytes);
      shape.assign(sizes.begin(), sizes.begin() + (sunk[next - 1].shape.at(0) - 1));
    }
    const Tensor tensor = Tensor::Empty(shape, *ParseDataType(type.dtype));
    const std::string& bytes = sunk.at(next++).bytes;
    if (bytes.size() < tensor.byte_size()) throw Malformed(graph.Mention(id));
    std::copy_n(bytes.begin(), tensor.byte_size(), BytesOf(tensor).begin());
    results[id] = tensor;
  }
  return results;
}

}  // namespace farcall::server::litert
