#include "server/call/c_numbers.h"

#include <bit>
#include <cstring>

#include "common/types/c_type.h"
#include "common/value/elements.h"

namespace farcall::server {
namespace {

// So a narrow integer is the first bytes of the same number as a wide one.
static_assert(std::endian::native == std::endian::little);

constexpr int kMostNamesOffered = 12;

int64_t EnumeratorOf(const v1::CType& type, ArgValue value) {
  const auto name = value.As<std::string_view>();
  if (type.is_character() && name.size() == 1) {
    const auto byte = static_cast<uint8_t>(name[0]);
    return type.dtype().code() == kDLInt ? int64_t{static_cast<int8_t>(byte)} : int64_t{byte};
  }
  std::string names;
  for (int i = 0; i < type.enumerators_size(); ++i) {
    if (type.enumerators(i).name() == name) return type.enumerators(i).value();
    if (i < kMostNamesOffered)
      names += Cat(i == 0 ? "its cases are " : ", ", type.enumerators(i).name());
  }
  RefuseFor(type, value, type.enumerators_size() > kMostNamesOffered ? names + ", ..." : names);
}

// `value` as an integer of `width` bits, extended to 64.
uint64_t IntegerBits(const v1::CType& type, ArgValue value, unsigned width) {
  const bool is_signed = type.dtype().code() == kDLInt;
  if (value.type_code() == kFarcallString) return EnumeratorOf(type, value);
  if (value.type_code() == kFarcallLargeInt) {
    if (!is_signed && width == 64) return value.As<uint64_t>();
    RefuseFor(type, value, Cat(value.As<uint64_t>(), " is out of range"));
  }
  const std::optional<int64_t> number = internal::Convert<int64_t>::Read(value);
  if (!number) RefuseFor(type, value);
  if (type.dtype().code() == internal::kBool) return *number != 0 ? 1 : 0;
  const int64_t beyond = is_signed ? *number >> (width - 1) : *number >> std::min(width, 63U);
  if (beyond == 0 || (is_signed && beyond == -1)) return *number;
  RefuseFor(type, value, Cat(*number, " is out of range"));
}

RetValue IntegerValue(const v1::CType& type, uint64_t bits, unsigned width) {
  bits <<= 64 - width;
  if (type.dtype().code() == internal::kBool) return bits != 0;
  if (type.dtype().code() == kDLInt) return static_cast<int64_t>(bits) >> (64 - width);
  return bits >> (64 - width);
}

}  // namespace

void RefuseFor(const v1::CType& type, ArgValue value, std::string_view why) {
  throw Error(ErrorKind::kBadArgument, Cat("must be ", type.spelling(), ", but is ",
                                           value.TypeName(), why.empty() ? "" : ": ", why));
}

void StoreNumber(const v1::CType& type, ArgValue value, char* place) {
  const DLDataType dtype = types::DataTypeOfNumber(type);
  if (!IsFloat(dtype)) {
    const uint64_t bits = IntegerBits(type, value, dtype.bits);
    std::memcpy(place, &bits, dtype.bits / 8);
    return;
  }
  const bool is_complex = dtype.code == kDLComplex;
  const std::optional<Complex> number = internal::Convert<Complex>::Read(value);
  if (!number || (value.type_code() == kFarcallComplex && !is_complex)) RefuseFor(type, value);
  WriteScalar(ScalarType(dtype), place, 0, number->real);
  if (is_complex) WriteScalar(ScalarType(dtype), place, 1, number->imaginary);
}

RetValue LoadNumber(const v1::CType& type, const char* place) {
  const DLDataType dtype = types::DataTypeOfNumber(type);
  const DLDataType scalar = ScalarType(dtype);
  if (dtype.code == kDLComplex)
    return Complex{ReadScalar(scalar, place, 0), ReadScalar(scalar, place, 1)};
  if (IsFloat(dtype)) return ReadScalar(scalar, place, 0);
  uint64_t bits = 0;
  std::memcpy(&bits, place, dtype.bits / 8);
  return IntegerValue(type, bits, dtype.bits);
}

void StoreBits(const v1::CType::Member& member, ArgValue value, char* place) {
  const uint64_t bits = IntegerBits(member.type(), value, member.bit_size());
  auto* bytes = reinterpret_cast<uint8_t*>(place + member.offset());
  for (unsigned i = 0, at = member.bit_offset(); i < member.bit_size(); ++i, ++at) {
    bytes[at / 8] |= (bits >> i & 1) << at % 8;
  }
}

RetValue LoadBits(const v1::CType::Member& member, const char* place) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(place + member.offset());
  uint64_t bits = 0;
  for (unsigned i = 0, at = member.bit_offset(); i < member.bit_size(); ++i, ++at) {
    bits |= (uint64_t{bytes[at / 8]} >> at % 8 & 1) << i;
  }
  return IntegerValue(member.type(), bits, member.bit_size());
}

}  // namespace farcall::server
