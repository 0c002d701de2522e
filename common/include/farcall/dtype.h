// DLPack's element types and devices: their names, and the types that C++ has.
#ifndef FARCALL_DTYPE_H_
#define FARCALL_DTYPE_H_

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "farcall/abi.h"

namespace farcall {

inline constexpr DLDevice kCpu = {kDLCPU, 0};

namespace internal {

// DLPack 1.1's codes, which the older header in Debian 12 lacks.
enum NewerTypeCode : uint8_t {
  kBool = 6,
  kFloat8E3M4,
  kFloat8E4M3,
  kFloat8E4M3B11Fnuz,
  kFloat8E4M3Fn,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kFloat8E8M0Fnu,
};

struct NamedDataType {
  std::string_view name;
  std::string_view short_name;
  uint8_t code;
  uint8_t bits;
};

constexpr NamedDataType kDataTypes[] = {
    {"float32", "f32", kDLFloat, 32},
    {"float64", "f64", kDLFloat, 64},
    {"float16", "f16", kDLFloat, 16},
    {"bfloat16", "bf16", kDLBfloat, 16},
    {"int8", "i8", kDLInt, 8},
    {"int16", "i16", kDLInt, 16},
    {"int32", "i32", kDLInt, 32},
    {"int64", "i64", kDLInt, 64},
    {"uint8", "u8", kDLUInt, 8},
    {"uint16", "u16", kDLUInt, 16},
    {"uint32", "u32", kDLUInt, 32},
    {"uint64", "u64", kDLUInt, 64},
    {"bool", "bool", kBool, 8},
    {"complex64", "c64", kDLComplex, 64},
    {"complex128", "c128", kDLComplex, 128},
    {"float8_e3m4", "f8E3M4", kFloat8E3M4, 8},
    {"float8_e4m3", "f8E4M3", kFloat8E4M3, 8},
    {"float8_e4m3b11fnuz", "f8E4M3B11FNUZ", kFloat8E4M3B11Fnuz, 8},
    {"float8_e4m3fn", "f8E4M3FN", kFloat8E4M3Fn, 8},
    {"float8_e4m3fnuz", "f8E4M3FNUZ", kFloat8E4M3Fnuz, 8},
    {"float8_e5m2", "f8E5M2", kFloat8E5M2, 8},
    {"float8_e5m2fnuz", "f8E5M2FNUZ", kFloat8E5M2Fnuz, 8},
    {"float8_e8m0fnu", "f8E8M0FNU", kFloat8E8M0Fnu, 8},
};

struct NamedDevice {
  std::string_view name;
  DLDeviceType type;
};

constexpr NamedDevice kDevices[] = {{"cpu", kDLCPU}, {"cuda", kDLCUDA}, {"opencl", kDLOpenCL}};

inline const NamedDataType* FindDataType(DLDataType type) {
  for (const NamedDataType& known : kDataTypes) {
    if (known.code == type.code && known.bits == type.bits && type.lanes != 0) return &known;
  }
  return nullptr;
}

inline std::string NameDataType(DLDataType type, std::string_view NamedDataType::*spelling) {
  const NamedDataType* known = FindDataType(type);
  if (known == nullptr) {
    return "dtype(code " + std::to_string(type.code) + ", " + std::to_string(type.bits) +
           " bits, " + std::to_string(type.lanes) + " lanes)";
  }
  return std::string(known->*spelling) + (type.lanes == 1 ? "" : "x" + std::to_string(type.lanes));
}

// Reads "PREFIX" as `absent`, and "PREFIX<separator>N" as N.
inline std::optional<uint16_t> NumberAfter(std::string_view text, std::string_view prefix,
                                           char separator, uint16_t absent) {
  if (!text.starts_with(prefix)) return std::nullopt;
  text.remove_prefix(prefix.size());
  if (text.empty()) return absent;
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.data() + 1, text.data() + text.size(), number);
  if (text.front() != separator || error != std::errc() || end != text.data() + text.size()) {
    return std::nullopt;
  }
  return number;
}

// "f32", "i8x4": the spelling of signatures and error messages.
inline std::string ShortName(DLDataType type) {
  return NameDataType(type, &NamedDataType::short_name);
}

constexpr bool Same(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

constexpr bool Same(DLDevice a, DLDevice b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

}  // namespace internal

// "float32", "int8x4", "bfloat16".
inline std::string ToString(DLDataType type) {
  return internal::NameDataType(type, &internal::NamedDataType::name);
}

// Takes "float32" and "f32" alike, each with an optional count of lanes ("x4").
inline std::optional<DLDataType> ParseDataType(std::string_view text) {
  for (const internal::NamedDataType& known : internal::kDataTypes) {
    for (const std::string_view name : {known.name, known.short_name}) {
      const std::optional<uint16_t> lanes = internal::NumberAfter(text, name, 'x', 1);
      if (lanes.value_or(0) != 0) return DLDataType{known.code, known.bits, *lanes};
    }
  }
  return std::nullopt;
}

// "cpu", "cuda:0".
inline std::string ToString(DLDevice device) {
  if (internal::Same(device, kCpu)) return "cpu";
  std::string name = "device" + std::to_string(device.device_type);
  for (const internal::NamedDevice& known : internal::kDevices) {
    if (known.type == device.device_type) name = known.name;
  }
  return name + ":" + std::to_string(device.device_id);
}

inline std::optional<DLDevice> ParseDevice(std::string_view text) {
  for (const internal::NamedDevice& known : internal::kDevices) {
    if (const auto id = internal::NumberAfter(text, known.name, ':', 0)) {
      return DLDevice{known.type, *id};
    }
  }
  return std::nullopt;
}

// The dtype of bool, an integer type, float, double or std::complex.
template <typename T>
constexpr DLDataType DataTypeOf() {
  constexpr auto kBits = static_cast<uint8_t>(8 * sizeof(T));
  if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>) {
    return {internal::kBool, 8, 1};
  } else if constexpr (std::is_integral_v<T>) {
    return {std::is_signed_v<T> ? kDLInt : kDLUInt, kBits, 1};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {kDLFloat, kBits, 1};
  } else {
    static_assert(
        requires(T number) { number.imag(); }, "T has no DLPack dtype");
    return {kDLComplex, kBits, 1};
  }
}

}  // namespace farcall

#endif  // FARCALL_DTYPE_H_
