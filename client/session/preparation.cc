#include "client/session/preparation.h"

#include "common/types/signature.h"
#include "common/value/elements.h"
#include "common/value/placeholder.h"
#include "common/wire/codec.h"

namespace farcall {

RetValue Placeholder(std::string_view name) { return Map::Of({{kPlaceholderKey, name}}); }

}  // namespace farcall

namespace farcall::client {
namespace {

using SentArguments = google::protobuf::RepeatedPtrField<v1::Preparation::Argument>;

void EncodeConstants(const std::vector<RetValue>& values, SentArguments& out) {
  const auto refuse = [](ArgValue object, v1::Value*) {
    return BadArgument(object.TypeName(), " cannot be an argument of a set-up call, or one of a ",
                       "function's own; pass it to the function, and name it as %NAME");
  };
  for (const RetValue& value : values) {
    v1::Preparation::Argument& sent = *out.Add();
    if (!value.IsObjectRef<Tensor>() || value.As<Tensor>().is_remote()) {
      ThrowIfError(
          wire::ValueEncoder(*sent.mutable_data(), refuse).Encode(value, sent.mutable_value()));
      continue;
    }
    const Tensor tensor = Contiguous(value.As<Tensor>());
    wire::Encode(tensor.dl(), sent.mutable_tensor());
    sent.set_data(BytesOf(tensor).data(), tensor.byte_size());
  }
}

// Printed again, a signature is ASCII, whatever its comments were.
std::string Printed(const std::string& text, const std::string& whose) {
  if (text.empty()) return text;
  const auto signature = types::Signature::Parse(text);
  ThrowIfError(WithContext(signature.status(), whose));
  return signature->text();
}

void EncodeStep(const Handle& module, const Module& build, const Step& step,
                v1::Preparation::Step& out) {
  out.set_name(RequireAscii(step.function, "a function's name"));
  out.set_signature(Printed(step.signature, step.function));
  EncodeConstants(step.arguments, *out.mutable_arguments());
  if (!module.declarations) return;
  const Declarations::Found found = module.declarations->Find(module, out.name(), out.signature());
  out.mutable_declarations()->Add(found.overloads.begin(), found.overloads.end());
  if (found.overloads.empty() || found.module.get() == build.get()) return;
  ThrowIfError(BadArgument(step.function, " and the function that it goes with are not both ",
                           "exported; name them in the `functions` option when you load the file"));
}

}  // namespace

void EncodePreparation(const Handle& module, const Module& build, const FunctionOptions& options,
                       v1::FindFunction& find) {
  v1::Preparation out;
  for (const Step& step : options.setup) EncodeStep(module, build, step, *out.add_setup());
  for (const Step& step : options.teardown) EncodeStep(module, build, step, *out.add_teardown());
  out.set_inputs(Printed(options.inputs, "the inputs"));
  EncodeConstants(options.arguments, *out.mutable_arguments());
  const size_t size = out.ByteSizeLong();
  if (size > wire::kBatchSize) {
    ThrowIfError(BadArgument("set-up calls and a function's own arguments may take ",
                             wire::kBatchSize, " bytes, but take ", size,
                             "; make a large tensor one of the inputs, and name it as %NAME"));
  }
  if (size != 0) *find.mutable_preparation() = std::move(out);
}

}  // namespace farcall::client
