// The types of ONNX's values, and how Farcall passes each.
#ifndef FARCALL_SERVER_LOADERS_ONNX_TYPES_H_
#define FARCALL_SERVER_LOADERS_ONNX_TYPES_H_

#include <algorithm>
#include <string_view>
#include <vector>

namespace farcall::server::onnx {

// The worker and the plug-in each have a copy of kElements, so addresses do not identify one.
struct Element {
  bool operator==(const Element&) const = default;

  int code;                // In a file.
  int runtime_code;        // In ONNX Runtime's C API.
  std::string_view dtype;  // As Farcall passes it.
  int packed_bits = 0;  // If ONNX packs several into a byte. Farcall gives each a byte of its own.
};

inline constexpr Element kElements[] = {{1, 1, "float32"},
                                        {2, 2, "uint8"},
                                        {3, 3, "int8"},
                                        {4, 4, "uint16"},
                                        {5, 5, "int16"},
                                        {6, 6, "int32"},
                                        {7, 7, "int64"},
                                        {8, 8, "string"},
                                        {9, 9, "bool"},
                                        {10, 10, "float16"},
                                        {11, 11, "float64"},
                                        {12, 12, "uint32"},
                                        {13, 13, "uint64"},
                                        {14, 14, "complex64"},
                                        {15, 15, "complex128"},
                                        {16, 16, "bfloat16"},
                                        {17, 17, "float8_e4m3fn"},
                                        {18, 18, "float8_e4m3fnuz"},
                                        {19, 19, "float8_e5m2"},
                                        {20, 20, "float8_e5m2fnuz"},
                                        {21, 21, "uint8", 4},
                                        {22, 22, "int8", 4},
                                        {23, 23, "uint8", 4},  // The last is float4's bits.
                                        {24, 26, "float8_e8m0fnu"},
                                        {25, 24, "uint8", 2},
                                        {26, 25, "int8", 2}};

// Null if there is none. `by` is one of the two codes.
inline const Element* FindElement(int code, int Element::*by) {
  const Element* found = std::ranges::find(kElements, code, by);
  return found == std::end(kElements) ? nullptr : found;
}

struct ValueType {
  enum class Kind { kUnknown, kTensor, kSequence, kMap, kOptional };

  Kind kind = Kind::kUnknown;
  const Element* element = nullptr;  // Of a tensor, or of a map's keys.
  std::vector<ValueType> inner;      // One: what a sequence, a map or an optional holds.
};

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_TYPES_H_
