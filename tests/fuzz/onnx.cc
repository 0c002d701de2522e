// An ONNX model, as the client looks through it for files of weights.
#include "common/onnx/external_weights.h"
#include "common/onnx/fields.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

bool RunOnnx(std::string_view input) {
  const auto files = Catch([&] { return onnx::WeightFiles(input); });
  if (!files.ok()) return false;
  std::map<std::string, std::string> names;
  std::set<std::string> wanted;
  for (const std::string& file : *files)
    wanted.insert(names[file] = Cat("weights-", wanted.size()));
  Demand(onnx::WeightFiles(onnx::RenameWeightFiles(input, names)) == wanted,
         "every file is renamed");
  return true;
}

std::vector<std::string> OnnxSeeds() {
  using onnx::BytesField;
  const std::string tensor = BytesField(onnx::TensorField::kExternalData,
                                        BytesField(onnx::EntryField::kKey, "location") +
                                            BytesField(onnx::EntryField::kValue, "data/w.bin"));
  const std::string body = BytesField(onnx::GraphField::kInitializers, tensor);
  const std::string node =
      BytesField(onnx::NodeField::kAttributes, BytesField(onnx::AttributeField::kGraph, body));
  return {onnx::IntegerField(onnx::ModelField::kIrVersion, 8) +
          BytesField(onnx::ModelField::kGraph, body + BytesField(onnx::GraphField::kNodes, node))};
}

}  // namespace

Target OnnxTarget() { return {"onnx", RunOnnx, OnnxSeeds}; }

}  // namespace farcall::fuzz
