#include "common/wire/inline_values.h"

#include <algorithm>

#include "common/value/elements.h"

namespace farcall::wire {

uint64_t InlineData::size() const {
  uint64_t bytes = strings.size();
  for (const Tensor& tensor : tensors) bytes += tensor.byte_size();
  return bytes;
}

void InlineData::CopyTo(std::span<char> out) const {
  auto next = std::ranges::copy(strings, out.begin()).out;
  for (const Tensor& tensor : tensors) next = std::ranges::copy(BytesOf(tensor), next).out;
}

absl::StatusOr<InlineData> EncodeInline(std::span<const RetValue> values, v1::InlineValues* out) {
  InlineData data;
  const auto write_tensor = [&](ArgValue value, v1::Value* encoded) {
    if (!value.IsObjectRef<Tensor>() || value.As<Tensor>().is_remote() ||
        !IsOnHost(value.As<Tensor>())) {
      return BadArgument("a value (", value.TypeName(), ") cannot leave its process");
    }
    data.tensors.push_back(Contiguous(value.As<Tensor>()));
    encoded->mutable_object()->set_kind(v1::Object::TENSOR);
    Encode(data.tensors.back().dl(), encoded->mutable_object()->mutable_tensor());
    return absl::OkStatus();
  };
  ValueEncoder encoder(data.strings, write_tensor);
  for (const RetValue& value : values) {
    FARCALL_RETURN_IF_ERROR(encoder.Encode(value, out->add_values()));
  }
  return data;
}

absl::StatusOr<std::vector<RetValue>> DecodeInline(const v1::InlineValues& sent,
                                                   std::string_view data, AllocateTensor allocate) {
  std::vector<Tensor> tensors;
  uint64_t tensor_bytes = 0;
  const auto read_tensor = [&](const v1::Value& value) -> absl::StatusOr<RetValue> {
    if (value.object().kind() != v1::Object::TENSOR) return BadArgument("an object is no tensor");
    FARCALL_ASSIGN_OR_RETURN(const Layout layout, Decode(value.object().tensor()));
    if (layout.byte_size > data.size() - tensor_bytes) {
      return BadArgument("the tensors take more than the ", data.size(), " bytes that were sent");
    }
    tensor_bytes += layout.byte_size;
    FARCALL_ASSIGN_OR_RETURN(tensors.emplace_back(), allocate(layout.On(kCpu)));
    return RetValue(tensors.back());
  };
  FARCALL_ASSIGN_OR_RETURN(std::vector<RetValue> values,
                           ValueDecoder(data, read_tensor).Decode(sent.values()));
  std::string_view rest = data.substr(data.size() - tensor_bytes);
  for (const Tensor& tensor : tensors) {
    std::ranges::copy(rest.substr(0, tensor.byte_size()), BytesOf(tensor).begin());
    rest.remove_prefix(tensor.byte_size());
  }
  return values;
}

}  // namespace farcall::wire
