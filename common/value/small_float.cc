#include "common/value/small_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace farcall {
namespace {

using enum SmallFloat::Specials;

constexpr SmallFloat kFormats[] = {
    {kDLFloat, 5, 10, 15, kIeee},
    {kDLBfloat, 8, 7, 127, kIeee},
    {internal::kFloat8E3M4, 3, 4, 3, kIeee},
    {internal::kFloat8E4M3, 4, 3, 7, kIeee},
    {internal::kFloat8E4M3B11Fnuz, 4, 3, 11, kNanIsNegativeZero},
    {internal::kFloat8E4M3Fn, 4, 3, 7, kNanIsAllOnes},
    {internal::kFloat8E4M3Fnuz, 4, 3, 8, kNanIsNegativeZero},
    {internal::kFloat8E5M2, 5, 2, 15, kIeee},
    {internal::kFloat8E5M2Fnuz, 5, 2, 16, kNanIsNegativeZero},
    {internal::kFloat8E8M0Fnu, 8, 0, 127, kNanIsAllOnes, false},
};

uint32_t SignBit(const SmallFloat& format) {
  return 1U << (format.exponent_bits + format.mantissa_bits);
}

// The lowest magnitude that is not a finite number.
uint32_t FirstSpecial(const SmallFloat& format) {
  if (format.specials == kIeee) return SignBit(format) - (1U << format.mantissa_bits);
  return SignBit(format) - (format.specials == kNanIsAllOnes ? 1 : 0);
}

}  // namespace

const SmallFloat& SmallFloat::Of(DLDataType scalar) {
  return *std::find_if(std::begin(kFormats), std::end(kFormats),
                       [&](const SmallFloat& format) { return format.code == scalar.code; });
}

double SmallFloat::Decode(uint32_t bits) const {
  const uint32_t magnitude = bits & (SignBit(*this) - 1);
  const double sign = bits == magnitude ? 1 : -1;
  if (specials == kIeee && magnitude == FirstSpecial(*this)) return sign * HUGE_VAL;
  if (magnitude >= FirstSpecial(*this) || bits == FirstSpecial(*this)) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  const int exponent = static_cast<int>(magnitude >> mantissa_bits);
  const uint32_t mantissa = magnitude & ((1U << mantissa_bits) - 1);
  if (exponent == 0 && is_signed) return sign * std::ldexp(mantissa, 1 - bias - mantissa_bits);
  return sign * std::ldexp(mantissa + (1U << mantissa_bits), exponent - bias - mantissa_bits);
}

uint32_t SmallFloat::Encode(double number) const {
  const uint32_t nan = specials == kNanIsNegativeZero ? SignBit(*this) : SignBit(*this) - 1;
  if (std::isnan(number) || (!is_signed && number <= 0)) return nan;
  const uint32_t sign = std::signbit(number) ? SignBit(*this) : 0;
  // Each exponent has 2^mantissa_bits evenly spaced numbers, and the subnormals continue the lowest
  // exponent's, so the bits are a count of steps.
  const double size = std::min(std::fabs(number), std::numeric_limits<double>::max());
  const int lowest = (is_signed ? 1 : 0) - bias;
  const int exponent = size == 0 ? lowest : std::max(std::ilogb(size), lowest);
  const double steps = std::nearbyint(std::ldexp(size, mantissa_bits - exponent)) +
                       std::ldexp(exponent + bias - 1, mantissa_bits);
  if (steps >= FirstSpecial(*this)) return specials == kIeee ? sign | FirstSpecial(*this) : nan;
  if (steps <= 0) return specials == kNanIsNegativeZero ? 0 : sign;
  return sign | static_cast<uint32_t>(steps);
}

}  // namespace farcall
