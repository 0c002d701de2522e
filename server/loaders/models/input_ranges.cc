// Each input is followed through the operators that only move its elements, to those that mind what
// they are. TFLite's operators are in upper case here, and ONNX's in mixed case.
#include "server/loaders/models/input_ranges.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/value/elements.h"
#include "common/value/status.h"

namespace farcall::server::models {
namespace {

// An operator whose operand `indices` points into another, or into its own result.
struct Indexer {
  static constexpr size_t kResult = SIZE_MAX;

  std::string_view name;
  size_t indices;
  size_t table;
  bool on_every_axis;  // Otherwise on Operator::axis.
};

constexpr Indexer kIndexers[] = {
    {"GATHER", 1, 0, false},
    {"GATHER_ND", 1, 0, true},
    {"EMBEDDING_LOOKUP", 0, 1, false},
    {"EMBEDDING_LOOKUP_SPARSE", 0, 4, false},
    {"SCATTER_ND", 0, Indexer::kResult, true},
    {"Gather", 1, 0, false},
    {"GatherElements", 1, 0, false},
    {"GatherND", 1, 0, true},
    {"GatherBlockQuantized", 1, 0, false},
    {"Scatter", 1, 0, false},
    {"ScatterElements", 1, 0, false},
    {"ScatterND", 1, 0, true},
    {"EmbedLayerNormalization", 0, 2, false},
    {"EmbedLayerNormalization", 1, 4, false},
    {"EmbedLayerNormalization", 8, 3, false},
};

// Each word has a space on both sides.
constexpr const char* kMoveFirstOperand =
    " BROADCAST_TO CAST EXPAND_DIMS GATHER GATHER_ND PAD RESHAPE REVERSE_V2 SLICE SPLIT_V SQUEEZE "
    "STRIDED_SLICE TILE TRANSPOSE UNIQUE UNPACK Cast Compress Expand Flatten Gather "
    "GatherElements GatherND Identity Pad Reshape Slice Split Squeeze Tile Transpose Unique "
    "Unsqueeze ";
constexpr const char* kMoveAnyOperand = " CONCATENATION PACK SELECT SELECT_V2 SPLIT Concat Where ";
constexpr const char* kArithmetic = " ADD MUL SUB Add Mul Sub ";
constexpr const char* kDivisions = " DIV FLOOR_DIV FLOOR_MOD Div Mod ";

// The end of the integers that Farcall makes when it is given no range.
constexpr int64_t kUsualEnd = 100;

// Every whole number below this has a value of the dtype. Empty if that is no limit.
std::optional<int64_t> EndOfWholeNumbers(DLDataType dtype) {
  if (dtype.bits > 16) return std::nullopt;
  if (IsFloat(dtype)) return dtype.bits == 16 ? 256 : 1;
  return int64_t{1} << (dtype.code == kDLInt ? dtype.bits - 1 : dtype.bits);
}

class RangeFinder {
 public:
  explicit RangeFinder(const Graph& graph) : graph_(graph) {
    for (const NodeId id : graph.operators) {
      size_t place = 0;
      for (const NodeId operand : graph.nodes[id].operands) uses_[operand].push_back({id, place++});
    }
  }

  std::optional<InputRange> Find(NodeId input) {
    const Node& node = graph_.nodes[input];
    const std::optional<DLDataType> dtype = ParseDataType(node.type->dtype);
    if (!dtype || !node.type->shape || dtype->code == internal::kBool ||
        dtype->code == kDLComplex) {
      return std::nullopt;
    }
    range_ = {};
    Follow(input, !IsFloat(*dtype));
    if (range_.end || !range_.input_axes.empty()) {
      if (const std::optional<int64_t> end = EndOfWholeNumbers(*dtype)) Lower(*end);
      if (range_.end && *range_.end <= range_.low) range_.low = 0;
      return range_;
    }
    if (range_.low != 0) return InputRange{range_.low, kUsualEnd};
    // Only its name tells a mask, which a transformer turns into NaN if it has other numbers.
    if (!absl::StrContains(absl::AsciiStrToLower(node.As<Input>()->name), "mask"))
      return std::nullopt;
    return InputRange{.end = 1, .includes_end = true};
  }

 private:
  struct Use {
    NodeId user;
    size_t place;
  };

  void Follow(NodeId input, bool is_integer) {
    // A node that has the input's numbers, and whether arithmetic has changed them.
    using Reached = std::pair<NodeId, bool>;
    std::set<Reached> seen;
    for (std::vector<Reached> open = {{input, false}}; !open.empty();) {
      const auto [id, changed] = open.back();
      open.pop_back();
      if (!seen.emplace(id, changed).second) continue;
      for (const auto [user, place] : uses_[id]) {
        const Operator& op = *graph_.nodes[user].As<Operator>();
        const std::string word = Cat(" ", op.opcode.name, " ");
        const auto is_in = [&](const char* words) { return absl::StrContains(words, word); };
        for (const Indexer& indexer : kIndexers) {
          if (indexer.name != op.opcode.name || indexer.indices != place) continue;
          // Of an index that is worked out from the input, 0 is the likeliest to be valid.
          changed ? Lower(1) : KeepWithin(graph_.nodes[user], indexer);
        }
        if (is_integer && !changed && place == 1 && is_in(kDivisions)) range_.low = 1;
        const bool changes = is_integer && is_in(kArithmetic);
        if (changes || is_in(kMoveAnyOperand) || (place == 0 && is_in(kMoveFirstOperand))) {
          for (const NodeId result : op.results) open.emplace_back(result, changed || changes);
        }
      }
    }
  }

  void KeepWithin(const Node& user, const Indexer& indexer) {
    const Operator& op = *user.As<Operator>();
    NodeId table = indexer.table < user.operands.size() ? user.operands[indexer.table] : kNoNode;
    if (indexer.table == Indexer::kResult && !op.results.empty()) table = op.results[0];
    if (table == kNoNode || !graph_.nodes[table].type->shape) return Lower(1);
    const Node& node = graph_.nodes[table];
    const std::vector<Axis>& shape = *node.type->shape;
    const int64_t indexed = op.axis < 0 ? op.axis + std::ssize(shape) : op.axis;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!indexer.on_every_axis && std::cmp_not_equal(i, indexed)) continue;
      if (!shape[i].dynamic) {
        Lower(shape[i].size);
      } else if (node.As<Input>() && ParseDataType(node.type->dtype)) {
        range_.input_axes.emplace_back(table, i);
      } else {
        Lower(1);
      }
    }
  }

  void Lower(int64_t end) {
    range_.end = std::clamp<int64_t>(end, 1, range_.end.value_or(INT32_MAX));
  }

  const Graph& graph_;
  std::map<NodeId, std::vector<Use>> uses_;
  InputRange range_;  // Of the input that is being followed.
};

}  // namespace

std::vector<std::optional<InputRange>> InputRanges(const Graph& graph) {
  RangeFinder finder(graph);
  std::vector<std::optional<InputRange>> ranges;
  ranges.reserve(graph.inputs.size());
  for (const NodeId input : graph.inputs) ranges.push_back(finder.Find(input));
  return ranges;
}

}  // namespace farcall::server::models
