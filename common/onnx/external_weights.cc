#include "common/onnx/external_weights.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "absl/strings/escaping.h"
#include "common/onnx/fields.h"

namespace farcall::onnx {
namespace {

enum class Message { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor, kEntry };

struct Containment {
  Message outer;
  int field;
  Message inner;
};

// Every way from a model to the entries that say where a tensor's data is.
constexpr Containment kWaysToWeights[] = {
    {Message::kModel, ModelField::kGraph, Message::kGraph},
    {Message::kModel, ModelField::kFunctions, Message::kFunction},
    {Message::kFunction, FunctionField::kNodes, Message::kNode},
    {Message::kFunction, FunctionField::kAttributes, Message::kAttribute},
    {Message::kGraph, GraphField::kNodes, Message::kNode},
    {Message::kGraph, GraphField::kInitializers, Message::kTensor},
    {Message::kGraph, GraphField::kSparseInitializers, Message::kSparseTensor},
    {Message::kNode, NodeField::kAttributes, Message::kAttribute},
    {Message::kAttribute, AttributeField::kTensor, Message::kTensor},
    {Message::kAttribute, AttributeField::kTensors, Message::kTensor},
    {Message::kAttribute, AttributeField::kGraph, Message::kGraph},
    {Message::kAttribute, AttributeField::kGraphs, Message::kGraph},
    {Message::kAttribute, AttributeField::kSparseTensor, Message::kSparseTensor},
    {Message::kAttribute, AttributeField::kSparseTensors, Message::kSparseTensor},
    {Message::kSparseTensor, SparseTensorField::kValues, Message::kTensor},
    {Message::kSparseTensor, SparseTensorField::kIndices, Message::kTensor},
    {Message::kTensor, TensorField::kExternalData, Message::kEntry},
};

// Gives a file's new name, or nothing to keep the old one.
using Rename = absl::FunctionRef<std::optional<std::string>(const std::string&)>;

// Gives nothing if no name in it has changed.
std::optional<std::string> Renamed(std::string_view message, Message kind, Rename rename,
                                   int depth) {
  if (depth > kMostNesting) throw Damaged("its graphs nest too deep");
  if (kind == Message::kEntry) {
    const Field key = FindField(message, EntryField::kKey);
    if (key.bytes != "location") return std::nullopt;
    const auto name = rename(std::string(FindField(message, EntryField::kValue).bytes));
    if (!name) return std::nullopt;
    return Cat(key.whole, BytesField(EntryField::kValue, *name));
  }
  std::optional<std::string> changed;
  ForEachField(message, [&](const Field& field) {
    const auto* way = std::ranges::find_if(kWaysToWeights, [&](const Containment& known) {
      return known.outer == kind && known.field == field.number;
    });
    std::optional<std::string> inner;
    if (way != std::end(kWaysToWeights))
      inner = Renamed(field.bytes, way->inner, rename, depth + 1);
    if (inner && !changed) changed.emplace(message.data(), field.whole.data());
    if (inner) *changed += BytesField(field.number, *inner);
    if (!inner && changed) *changed += field.whole;
  });
  return changed;
}

}  // namespace

std::set<std::string> WeightFiles(std::string_view model) {
  std::set<std::string> files;
  const auto note = [&](const std::string& file) {
    files.insert(file);
    return std::optional<std::string>();
  };
  Renamed(model, Message::kModel, note, 0);
  for (const std::string& file : files) {
    const std::filesystem::path path(file);
    if (file.empty() || path.is_absolute() || file.find('\0') != std::string::npos ||
        std::count(path.begin(), path.end(), "..") != 0) {
      throw Error(ErrorKind::kBadModule,
                  Cat("its weights are in '", absl::Utf8SafeCHexEscape(file),
                      "', but must be in the model's own folder or below it"));
    }
  }
  return files;
}

std::string RenameWeightFiles(std::string_view model,
                              const std::map<std::string, std::string>& names) {
  const auto rename = [&](const std::string& file) { return std::optional(names.at(file)); };
  std::optional<std::string> renamed = Renamed(model, Message::kModel, rename, 0);
  return renamed ? *std::move(renamed) : std::string(model);
}

}  // namespace farcall::onnx
