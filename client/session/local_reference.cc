#include "client/session/local_reference.h"

#include <algorithm>

#include "common/types/check.h"
#include "common/types/substitute.h"
#include "common/types/untyped_call.h"
#include "common/value/elements.h"
#include "common/wire/inline_values.h"

namespace farcall::client {
namespace {

PackedArgs Borrow(std::vector<RetValue>& values) {
  return {reinterpret_cast<FarcallValue*>(values.data()), values.size()};
}

// An output starts as poison, as on the device, so the server can tell what was left unwritten.
RetValue NewOutput(const types::Type& type, const types::Bindings& bindings) {
  const auto* tensor = types::WithoutReference(type).As<types::TensorType>();
  if (tensor == nullptr) return {};
  const types::TensorLayout layout = ValueOrThrow(types::LayoutOf(*tensor, bindings));
  Tensor made = Tensor::Empty(layout.shape, layout.dtype);
  std::ranges::fill(BytesOf(made), '\xff');
  return made;
}

// One value for each of the signature's parameters.
std::vector<RetValue> AllParameters(const types::Signature& signature,
                                    const types::Bindings& bindings,
                                    std::span<const RetValue> arguments) {
  using enum types::Plan::Source;
  std::vector<RetValue> values;
  auto next = arguments.begin();
  for (const types::Parameter& parameter : signature.function().parameters) {
    const types::Plan::Source source = signature.plan().sources[values.size()];
    RetValue value = source == kCaller  ? *next++
                     : source == kOut   ? NewOutput(parameter.type, bindings)
                     : source == kLocal ? RetValue()
                                        : ValueOrThrow(types::FilledValue(parameter, bindings));
    values.push_back(types::Coerce(parameter.type, value, bindings).value_or(value));
  }
  return values;
}

}  // namespace

LocalReference::LocalReference(PackedFunc function, const std::string& signature)
    : function_(std::move(function)) {
  if (auto parsed = types::Signature::Parse(signature); parsed.ok()) signature_ = *parsed;
  const char* declared = internal::AbiOf(function_)->signature;
  const std::string text = declared == nullptr ? "" : declared;
  const absl::StatusOr<types::Signature> own = types::Signature::Parse(text);
  if (!own.ok()) return;
  if (const size_t end = text.find_first_of("(< "); end != 0) name_ = text.substr(0, end);
  for (const types::Parameter& parameter : own->function().parameters) {
    required_.push_back(parameter.name);
  }
}

RetValue LocalReference::Call(std::vector<RetValue>& arguments) const {
  const absl::StatusOr<RetValue> result = Catch([&] {
    if (signature_) {
      const auto bindings = types::CheckArguments(*signature_, Borrow(arguments));
      if (bindings.ok()) return CallBySignature(*signature_, *bindings, arguments);
    }
    return function_.CallPacked(Borrow(arguments));
  });
  ThrowIfError(WithContext(result.status(), name_));
  return *result;
}

RetValue LocalReference::CallBySignature(const types::Signature& signature,
                                         const types::Bindings& bindings,
                                         std::span<const RetValue> arguments) const {
  std::vector<RetValue> values = AllParameters(signature, bindings, arguments);
  const std::vector<size_t> chosen = ValueOrThrow(types::ChooseParameters(signature, required_));
  std::vector<RetValue> passed;
  passed.reserve(chosen.size());
  for (const size_t index : chosen) passed.push_back(values[index]);
  const types::UntypedResults returned = ValueOrThrow(
      types::UntypedResults::Of(signature, chosen, function_.CallPacked(Borrow(passed))));

  for (const auto& [index, output] : returned.outputs) {
    if (!values[index].IsObjectRef<Tensor>()) {
      values[index] = output;
    } else if (const absl::Status stored = types::StoreByValue(output, values[index].As<Tensor>());
               !stored.ok()) {
      throw Error(KindOf(stored), Cat(signature.Describe(index), " ", stored.message()));
    }
  }
  std::vector<RetValue> results;
  if (signature.function().result || !returned.own.is_null()) {
    results.push_back(ValueOrThrow(types::AsDeclared(signature, bindings, returned.own)));
  }
  for (const size_t index : signature.plan().returned) {
    if (std::ranges::count(bindings.not_returned, index) == 0) results.push_back(values[index]);
  }
  if (results.empty()) return {};
  return results.size() == 1 ? results[0] : RetValue(List::Tuple(std::move(results)));
}

std::string LocalReference::Answer(const v1::InlineValues& question, std::string_view data,
                                   v1::Answer& answer) const {
  const auto work_out = [&] {
    std::vector<Tensor> tensors;
    size_t tensor_bytes = 0;
    std::vector<RetValue> arguments =
        ValueOrThrow(wire::DecodeInline(question, data, [&](const wire::Layout& layout) {
          tensor_bytes += layout.byte_size;
          return tensors.emplace_back(Tensor::Empty(layout.shape, layout.dtype));
        }));
    std::vector<RetValue> values = {Call(arguments)};
    std::string_view before = data.substr(data.size() - tensor_bytes);
    for (const Tensor& tensor : tensors) {
      const std::string_view after(BytesOf(tensor).data(), BytesOf(tensor).size());
      values.push_back(before.starts_with(after) ? RetValue() : RetValue(tensor));
      before.remove_prefix(after.size());
    }
    const wire::InlineData encoded =
        ValueOrThrow(wire::EncodeInline(values, answer.mutable_values()));
    std::string bytes(encoded.size(), '\0');
    encoded.CopyTo(bytes);
    return bytes;
  };
  try {
    return work_out();
  } catch (const Error& error) {
    wire::Encode(Failure(error.kind(), error.what()), answer.mutable_error());
  } catch (const std::exception& error) {
    wire::Encode(Failure(ErrorKind::kRaised, error.what()), answer.mutable_error());
  }
  return "";
}

}  // namespace farcall::client
