#include "common/wire/codec.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include <google/protobuf/io/coded_stream.h>

#include "farcall/containers.h"

namespace farcall::wire {
namespace {

// The most that a value takes besides its strings and objects: a tag and a length around a double.
constexpr size_t kItemSize = 13;
// Past this much of a message, even short strings go to its data.
constexpr size_t kMaxInlineStrings = 1 << 20;

absl::Status TooDeep() {
  return BadArgument("lists and maps may nest only ", kMaxValueDepth, " deep");
}

}  // namespace

absl::StatusOr<Layout> Layout::Of(Shape shape, DLDataType dtype, DLDevice device) {
  FARCALL_ASSIGN_OR_RETURN(const uint64_t size,
                           Catch([&] { return internal::CheckedByteSize(shape, dtype); }));
  return Layout{std::move(shape), dtype, device, size};
}

Layout Layout::Of(const Tensor& tensor) {
  return {tensor.shape(), tensor.dtype(), tensor.device(), tensor.byte_size()};
}

DLTensor Layout::View(void* data) const {
  return {data, device, static_cast<int>(shape.size()), dtype, const_cast<int64_t*>(shape.data())};
}

void Encode(DLDataType dtype, v1::DataType* out) {
  out->set_code(dtype.code);
  out->set_bits(dtype.bits);
  out->set_lanes(dtype.lanes);
}

void Encode(DLDevice device, v1::Device* out) {
  out->set_type(device.device_type);
  out->set_id(device.device_id);
}

void Encode(const DLTensor& tensor, v1::TensorLayout* out) {
  Encode(tensor.dtype, out->mutable_dtype());
  out->mutable_shape()->Add(tensor.shape, tensor.shape + tensor.ndim);
  if (!internal::Same(tensor.device, kCpu)) Encode(tensor.device, out->mutable_device());
}

void Encode(const absl::Status& failure, v1::Error* out) {
  out->set_kind(static_cast<v1::Error::Kind>(KindOf(failure)));
  const absl::string_view text = failure.message();
  if (text.size() <= kMaxErrorSize) return out->set_message(Cat(text));
  // A cause is usually stated first or last.
  constexpr size_t kEach = kMaxErrorSize / 2 - 64;
  out->set_message(Cat(text.substr(0, kEach), "\n[", text.size() - 2 * kEach, " bytes left out]\n",
                       text.substr(text.size() - kEach)));
}

absl::StatusOr<DLDataType> Decode(const v1::DataType& dtype) {
  if (dtype.code() > UINT8_MAX || dtype.bits() > UINT8_MAX || dtype.lanes() > UINT16_MAX) {
    return BadArgument("the dtype with code ", dtype.code(), ", ", dtype.bits(), " bits and ",
                       dtype.lanes(), " lanes is unknown");
  }
  return DLDataType{static_cast<uint8_t>(dtype.code()), static_cast<uint8_t>(dtype.bits()),
                    static_cast<uint16_t>(std::max(dtype.lanes(), 1U))};
}

absl::StatusOr<DLDevice> Decode(const v1::Device& device) {
  constexpr uint32_t kMaxType = 15;  // All that the oldest DLPack's enumeration can hold.
  if (device.type() > kMaxType || device.id() > INT32_MAX) {
    return BadArgument("the device of type ", device.type(), " and id ", device.id(),
                       " is unknown");
  }
  return DLDevice{device.type() == 0 ? kDLCPU : static_cast<DLDeviceType>(device.type()),
                  static_cast<int>(device.id())};
}

absl::StatusOr<Layout> Decode(const v1::TensorLayout& layout) {
  FARCALL_ASSIGN_OR_RETURN(const DLDataType dtype, Decode(layout.dtype()));
  FARCALL_ASSIGN_OR_RETURN(const DLDevice device, Decode(layout.device()));
  return Layout::Of({layout.shape().begin(), layout.shape().end()}, dtype, device);
}

absl::Status Decode(const v1::Error& error) {
  return Failure(static_cast<ErrorKind>(error.kind()), error.message());
}

bool IsHeldByHandle(ArgValue value) {
  const FarcallTypeCode code = value.type_code();
  return code == kFarcallPointer || code == kFarcallTensor || code == kFarcallFunction ||
         code == kFarcallModule || code == kFarcallObject;
}

absl::Status ValueEncoder::Charge(size_t bytes) {
  size_ += bytes;
  if (size_ <= kMaxValueSize) return absl::OkStatus();
  return Failure(ErrorKind::kOverQuota, "the values take more than ", kMaxValueSize >> 20,
                 " MiB, or about ", kMaxValueSize / kItemSize / 1000,
                 ",000 items; put bulk data in a tensor");
}

absl::Status ValueEncoder::Encode(ArgValue value, v1::Value* out, int depth) {
  switch (value.type_code()) {
    case kFarcallNull:
      break;
    case kFarcallBool:
      out->set_bool_value(value.value().v_int64 != 0);
      break;
    case kFarcallInt:
      out->set_int_value(value.value().v_int64);
      break;
    case kFarcallLargeInt:
      out->set_large_int(value.As<uint64_t>());
      break;
    case kFarcallComplex:
      out->mutable_complex()->set_real(value.As<Complex>().real);
      out->mutable_complex()->set_imaginary(value.As<Complex>().imaginary);
      return Charge(2 * kItemSize);
    case kFarcallFloat:
      out->set_float_value(value.value().v_float64);
      break;
    case kFarcallDataType:
      wire::Encode(value.value().v_type, out->mutable_dtype());
      break;
    case kFarcallDevice:
      wire::Encode(value.value().v_device, out->mutable_device());
      break;
    case kFarcallString:
    case kFarcallBytes:
      return EncodeString(value, out);
    case kFarcallList:
    case kFarcallMap:
      return EncodeContainer(value, out, depth + 1);
    default:
      if (!IsHeldByHandle(value)) return BadArgument("a value has the unknown ", value.TypeName());
      FARCALL_RETURN_IF_ERROR(write_object_(value, out));
      return Charge(kItemSize + out->ByteSizeLong());
  }
  return Charge(kItemSize);
}

absl::Status ValueEncoder::EncodeString(ArgValue value, v1::Value* out) {
  const auto text = value.As<std::string_view>();
  const bool is_bytes = value.type_code() == kFarcallBytes;
  if (text.size() <= kMaxInlineData && size_ <= kMaxInlineStrings) {
    (is_bytes ? out->mutable_bytes_value() : out->mutable_string_value())->assign(text);
    return Charge(kItemSize + text.size());
  }
  if (data_.size() + text.size() > kMaxStringData) {
    return Failure(ErrorKind::kOverQuota, "the strings take more than ", kMaxStringData >> 30,
                   " GiB; put bulk data in a tensor or a file");
  }
  data_.append(text);
  out->mutable_long_string()->set_size(text.size());
  out->mutable_long_string()->set_is_bytes(is_bytes);
  return Charge(kItemSize);
}

absl::Status ValueEncoder::EncodeContainer(ArgValue value, v1::Value* out, int depth) {
  if (depth > kMaxValueDepth) return TooDeep();
  if (value.type_code() == kFarcallList) {
    const List list = value;
    v1::Value::List* encoded = list.is_tuple() ? out->mutable_tuple() : out->mutable_list();
    for (const RetValue& item : list) {
      FARCALL_RETURN_IF_ERROR(Encode(item, encoded->add_items(), depth));
    }
    return Charge(kItemSize);
  }
  const Map map = value;
  v1::Value::Map* encoded = out->mutable_map();
  for (size_t i = 0; i < map.size(); ++i) {
    FARCALL_ASSIGN_OR_RETURN(const std::string_view key, Catch([&] { return map.key(i); }));
    FARCALL_RETURN_IF_ERROR(Charge(kItemSize + key.size()));
    v1::Value::Map::Entry* entry = encoded->add_entries();
    entry->mutable_key()->assign(key);
    FARCALL_RETURN_IF_ERROR(Encode(map.value(i), entry->mutable_value(), depth));
  }
  return Charge(kItemSize);
}

absl::StatusOr<RetValue> ValueDecoder::Decode(const v1::Value& value, int depth) {
  switch (value.kind_case()) {
    case v1::Value::KIND_NOT_SET:
      return RetValue();
    case v1::Value::kBoolValue:
      return RetValue(value.bool_value());
    case v1::Value::kIntValue:
      return RetValue(value.int_value());
    case v1::Value::kLargeInt:
      return RetValue(value.large_int());
    case v1::Value::kComplex:
      return RetValue(Complex{value.complex().real(), value.complex().imaginary()});
    case v1::Value::kFloatValue:
      return RetValue(value.float_value());
    case v1::Value::kDtype:
      return wire::Decode(value.dtype());
    case v1::Value::kDevice:
      return wire::Decode(value.device());
    case v1::Value::kStringValue:
      return RetValue(std::string_view{value.string_value()});
    case v1::Value::kBytesValue:
      return RetValue(Bytes{value.bytes_value()});
    case v1::Value::kLongString:
      return DecodeLongString(value.long_string());
    case v1::Value::kList:
    case v1::Value::kTuple:
    case v1::Value::kMap:
      return DecodeContainer(value, depth + 1);
    case v1::Value::kRef:
    case v1::Value::kObject:
      break;
  }
  return read_object_(value);
}

absl::StatusOr<std::vector<RetValue>> ValueDecoder::Decode(const Values& values, int depth) {
  std::vector<RetValue> items;
  items.reserve(values.size());
  for (const v1::Value& value : values) {
    FARCALL_ASSIGN_OR_RETURN(items.emplace_back(), Decode(value, depth));
  }
  return items;
}

absl::StatusOr<RetValue> ValueDecoder::DecodeLongString(const v1::Value::LongString& text) {
  if (text.size() > data_.size()) {
    return BadArgument("a long string has ", text.size(), " bytes, but the data has only ",
                       data_.size(), " left");
  }
  const std::string_view bytes = data_.substr(0, text.size());
  data_.remove_prefix(bytes.size());
  return text.is_bytes() ? RetValue(Bytes{bytes}) : RetValue(bytes);
}

absl::StatusOr<RetValue> ValueDecoder::DecodeContainer(const v1::Value& value, int depth) {
  if (depth > kMaxValueDepth) return TooDeep();
  if (depth > max_depth_) {
    return Failure(ErrorKind::kOverQuota, "the server lets lists and maps nest only ", max_depth_,
                   " deep (--max-nesting)");
  }
  if (!value.has_map()) {
    FARCALL_ASSIGN_OR_RETURN(
        std::vector<RetValue> items,
        Decode(value.has_list() ? value.list().items() : value.tuple().items(), depth));
    return RetValue(value.has_list() ? List::Of(std::move(items)) : List::Tuple(std::move(items)));
  }
  std::map<std::string, RetValue> entries;
  for (const v1::Value::Map::Entry& entry : value.map().entries()) {
    const auto [place, is_new] = entries.try_emplace(entry.key());
    if (!is_new) return BadArgument("a map has the key '", entry.key(), "' twice");
    FARCALL_ASSIGN_OR_RETURN(place->second, Decode(entry.value(), depth));
  }
  return RetValue(Map::Of(std::move(entries)));
}

void AppendField(int number, const google::protobuf::MessageLite& message, std::string& out) {
  using google::protobuf::io::CodedOutputStream;
  const auto size = static_cast<uint32_t>(message.ByteSizeLong());
  const size_t start = out.size();
  out.resize(start + 1 + CodedOutputStream::VarintSize32(size) + size);
  auto* next = reinterpret_cast<uint8_t*>(out.data() + start);
  *next++ = LengthDelimitedTag(number);
  message.SerializeWithCachedSizesToArray(CodedOutputStream::WriteVarint32ToArray(size, next));
}

}  // namespace farcall::wire
