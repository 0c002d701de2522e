// Turns values into protobuf messages and back. Decoding trusts nothing.
#ifndef FARCALL_COMMON_WIRE_CODEC_H_
#define FARCALL_COMMON_WIRE_CODEC_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/value/status.h"
#include "common/wire/limits.h"
#include "farcall/tensor.h"
#include "farcall/v1/value.pb.h"

namespace farcall::wire {

using Values = google::protobuf::RepeatedPtrField<v1::Value>;

// A tensor without its data. One that comes from Decode or Of is known to be possible.
struct Layout {
  static absl::StatusOr<Layout> Of(Shape shape, DLDataType dtype, DLDevice device);
  static Layout Of(const Tensor& tensor);
  Layout On(DLDevice other) const { return {shape, dtype, other, byte_size}; }

  // A compact tensor at `data`. It borrows the shape.
  DLTensor View(void* data) const;

  Shape shape;
  DLDataType dtype;
  DLDevice device;
  uint64_t byte_size;
};

void Encode(DLDataType dtype, v1::DataType* out);
void Encode(DLDevice device, v1::Device* out);
void Encode(const DLTensor& tensor, v1::TensorLayout* out);
void Encode(const absl::Status& failure, v1::Error* out);

absl::StatusOr<DLDataType> Decode(const v1::DataType& dtype);
absl::StatusOr<DLDevice> Decode(const v1::Device& device);
absl::StatusOr<Layout> Decode(const v1::TensorLayout& layout);
absl::Status Decode(const v1::Error& error);  // Never OK.

// Whether a value stays where it is and crosses the wire as a handle.
bool IsHeldByHandle(ArgValue value);

// Encodes the values of one message, and holds them to the limits together.
class ValueEncoder {
 public:
  // Writes each value that IsHeldByHandle, as a `ref` or an `object`.
  using ObjectWriter = absl::FunctionRef<absl::Status(ArgValue, v1::Value*)>;

  // Long strings are appended to `data`. It borrows both arguments.
  ValueEncoder(std::string& data, ObjectWriter write_object)
      : data_(data), write_object_(write_object) {}

  absl::Status Encode(ArgValue value, v1::Value* out) { return Encode(value, out, 0); }

 private:
  absl::Status Encode(ArgValue value, v1::Value* out, int depth);
  absl::Status EncodeString(ArgValue value, v1::Value* out);
  absl::Status EncodeContainer(ArgValue value, v1::Value* out, int depth);
  absl::Status Charge(size_t bytes);

  std::string& data_;
  ObjectWriter write_object_;
  size_t size_ = 0;
};

// Decodes the values of one message.
class ValueDecoder {
 public:
  // Reads each `ref` and `object`.
  using ObjectReader = absl::FunctionRef<absl::StatusOr<RetValue>(const v1::Value&)>;

  // Long strings are taken from `data`. It borrows both arguments.
  ValueDecoder(std::string_view data, ObjectReader read_object, int max_depth = kMaxValueDepth)
      : data_(data), read_object_(read_object), max_depth_(max_depth) {}

  absl::StatusOr<RetValue> Decode(const v1::Value& value) { return Decode(value, 0); }
  absl::StatusOr<std::vector<RetValue>> Decode(const Values& values) { return Decode(values, 0); }

 private:
  absl::StatusOr<RetValue> Decode(const v1::Value& value, int depth);
  absl::StatusOr<std::vector<RetValue>> Decode(const Values& values, int depth);
  absl::StatusOr<RetValue> DecodeLongString(const v1::Value::LongString& text);
  absl::StatusOr<RetValue> DecodeContainer(const v1::Value& value, int depth);

  std::string_view data_;
  ObjectReader read_object_;
  int max_depth_;
};

// The byte that begins a string or message field, whose number must be below 16.
constexpr uint8_t LengthDelimitedTag(int number) { return number << 3 | 2; }

// Appends `message` as the field `number` of a serialised message. A batch grows this way, so that
// its size is always known and nothing is serialised twice.
void AppendField(int number, const google::protobuf::MessageLite& message, std::string& out);

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_CODEC_H_
