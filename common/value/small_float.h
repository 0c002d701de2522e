// The floating-point formats that C++20 has no type for: float16, bfloat16 and the float8 family.
#ifndef FARCALL_COMMON_VALUE_SMALL_FLOAT_H_
#define FARCALL_COMMON_VALUE_SMALL_FLOAT_H_

#include <cstdint>

#include "farcall/dtype.h"

namespace farcall {

struct SmallFloat {
  // Which bit patterns are not numbers.
  enum class Specials {
    kIeee,               // The top exponent is infinity or NaN.
    kNanIsAllOnes,       // "fn": there is no infinity.
    kNanIsNegativeZero,  // "fnuz": nor is there a negative zero.
  };

  // `scalar` must be a known floating-point dtype of 8 or 16 bits.
  static const SmallFloat& Of(DLDataType scalar);

  double Decode(uint32_t bits) const;
  // Rounds to nearest-even. What is too large becomes infinity, or NaN in a format without one.
  uint32_t Encode(double number) const;

  uint8_t code;
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
  bool is_signed = true;  // The one unsigned format, e8m0, has no zero and no subnormals either.
};

}  // namespace farcall

#endif  // FARCALL_COMMON_VALUE_SMALL_FLOAT_H_
