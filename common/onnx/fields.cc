#include "common/onnx/fields.h"

#include <utility>

namespace farcall::onnx {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kLengthPrefixed = 2, kFixed32 = 5 };

uint64_t TakeVarint(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw Damaged("a number has no end");
}

std::string_view TakeBytes(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) throw Damaged("a field of ", size, " bytes has only ", rest.size());
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

}  // namespace

void ForEachField(std::string_view message, absl::FunctionRef<void(const Field&)> visit) {
  for (std::string_view rest = message; !rest.empty();) {
    const std::string_view from = rest;
    const uint64_t tag = TakeVarint(rest);
    const uint64_t type = tag % 8;
    if (tag < 8 || tag > UINT32_MAX) throw Damaged("a field has the number ", tag / 8);
    Field field = {.number = static_cast<int>(tag / 8), .has_bytes = type == kLengthPrefixed};
    if (type == kVarint) {
      field.integer = TakeVarint(rest);
    } else if (type == kLengthPrefixed) {
      const uint64_t size = TakeVarint(rest);
      field.bytes = TakeBytes(rest, size);
    } else if (type == kFixed32 || type == kFixed64) {
      TakeBytes(rest, type == kFixed32 ? 4 : 8);
    } else {
      throw Damaged("a field has the wire type ", type);
    }
    field.whole = from.substr(0, from.size() - rest.size());
    visit(field);
  }
}

Field FindField(std::string_view message, int number) {
  Field found;
  ForEachField(message, [&](const Field& field) {
    if (field.number == number) found = field;
  });
  return found;
}

void ForEachInteger(std::string_view message, int number, absl::FunctionRef<void(int64_t)> visit) {
  ForEachField(message, [&](const Field& field) {
    if (field.number != number) return;
    if (!field.has_bytes) visit(static_cast<int64_t>(field.integer));
    for (std::string_view rest = field.bytes; !rest.empty();)
      visit(static_cast<int64_t>(TakeVarint(rest)));
  });
}

std::string BytesField(int number, std::string_view bytes) {
  return Cat(Varint(number * 8 + kLengthPrefixed), Varint(bytes.size()), bytes);
}

std::string IntegerField(int number, uint64_t integer) {
  return Varint(number * 8 + kVarint) + Varint(integer);
}

}  // namespace farcall::onnx
