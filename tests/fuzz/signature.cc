// Signatures as text and as messages, and all that is then worked out from one.
#include "common/types/signature.h"

#include "common/types/check.h"
#include "common/types/generate.h"
#include "common/types/parser.h"
#include "common/types/structural.h"
#include "common/types/wire.h"
#include "farcall/v1/type.pb.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

// Makes the arguments that the signature asks for, and checks them against it.
void BindSignature(const types::Signature& signature, int64_t size) {
  types::Bindings given;
  for (const std::string& name : types::DimensionNames(signature)) given.dimensions[name] = size;
  const absl::StatusOr<types::Bindings> bindings = types::CompleteBindings(signature, given);
  if (!bindings.ok()) return;
  types::DescribeOutputs(signature, *bindings);
  types::Substitute(signature.type(), *bindings).IgnoreError();
  auto inputs = types::DescribeInputs(signature, *bindings);
  if (!inputs.ok()) return;
  std::vector<RetValue> arguments;
  for (types::Input& input : *inputs) {
    if (auto* layout = std::get_if<types::TensorLayout>(&input.recipe)) {
      const int rank = static_cast<int>(layout->shape.size());
      arguments.emplace_back(
          Tensor::Wrap({nullptr, kCpu, rank, layout->dtype, layout->shape.data()}));
    } else if (const auto* fallback = std::get_if<types::Input::Default>(&input.recipe)) {
      arguments.push_back(fallback->value);
    } else {
      arguments.emplace_back(size);
    }
  }
  const PackedArgs packed = {reinterpret_cast<FarcallValue*>(arguments.data()), arguments.size()};
  types::CheckArguments(signature, packed).IgnoreError();
}

bool RunSignature(std::string_view input) {
  types::ParseExpr(input).IgnoreError();
  absl::StatusOr<types::Signature> signature = types::Signature::Parse(input);
  v1::Signature message;
  if (!signature.ok() && message.ParseFromString(std::string(input))) {
    signature = types::Decode(message);
  }
  if (!signature.ok()) return false;

  const auto is_same = [&](const absl::StatusOr<types::Signature>& other) {
    return other.ok() && types::StructuralEqual()(signature->type(), other->type());
  };
  const std::string text = signature->text();
  if (text.size() <= types::kMaxSignatureBytes) {
    Demand(is_same(types::Signature::Parse(text)), Cat("what is printed reads back: ", text));
    message.Clear();
    types::Encode(*signature, &message);
    Demand(is_same(types::Decode(message)), Cat("what is encoded reads back: ", text));
  }
  for (const int64_t size : {int64_t{0}, int64_t{3}, int64_t{1} << 40}) {
    BindSignature(*signature, size);
  }
  return true;
}

std::vector<std::string> SignatureSeeds() {
  std::vector<std::string> seeds;
  for (const char* text : {
           "(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64) where n >= k",
           "<T: f32|f64>(a: T[m,k], b: T[k,n], alpha: T) -> T[m,n]",
           "<T>(List[T[n,k]], out T[(n+1)/2], i64 = 2*k) -> (T,) where n > k",
           "(inout c: bf16[?,3], f: fn(i64) -> f64, t: (bool, str), any, tensor) -> i32",
           "enum Order { Row = 101, Col = 102 }\r\n(order: Order = Row, beta: f32 = -1.5)",
       }) {
    v1::Signature message;
    types::Encode(ValueOrThrow(types::Signature::Parse(text)), &message);
    seeds.insert(seeds.end(), {text, message.SerializeAsString()});
  }
  return seeds;
}

}  // namespace

Target SignatureTarget() { return {"signature", RunSignature, SignatureSeeds}; }

}  // namespace farcall::fuzz
