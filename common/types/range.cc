#include "common/types/range.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "common/types/check.h"
#include "common/value/elements.h"

namespace farcall::types {
namespace {

// Above this, not every integer is a double.
constexpr double kLargestExactInteger = 0x1p53;

// `inward` is the infinity on the side of the other end.
absl::StatusOr<double> ValueOfEnd(const Range::End& end, double inward, const Dimensions& values) {
  double value = 0;
  if (const auto* expr = std::get_if<Expr>(&end.value)) {
    FARCALL_ASSIGN_OR_RETURN(const int64_t integer, Evaluate(*expr, values));
    value = static_cast<double>(integer);
  } else {
    value = std::get<double>(end.value);
  }
  return end.is_open ? std::nextafter(value, inward) : value;
}

double RoundedTo(DLDataType scalar, double number) {
  double storage = 0;
  WriteScalar(scalar, &storage, 0, number);
  return ReadScalar(scalar, &storage, 0);
}

bool Contains(Bounds bounds, double number) {
  return bounds.low <= number && number <= bounds.high;
}

// If any value of a floating-point type lies within the bounds, this one does.
double MiddleOf(Bounds bounds, DLDataType scalar) {
  return RoundedTo(scalar, bounds.low / 2 + bounds.high / 2);
}

bool CanHold(DLDataType scalar, Bounds bounds) {
  if (IsFloat(scalar)) {
    return std::isfinite(RoundedTo(scalar, bounds.low)) &&
           std::isfinite(RoundedTo(scalar, bounds.high));
  }
  const auto [least, most] =
      IsInteger(scalar) ? RangeOf(scalar) : std::pair<int64_t, int64_t>(0, 1);
  return std::ceil(bounds.low) >= std::max(static_cast<double>(least), -kLargestExactInteger) &&
         std::floor(bounds.high) <= std::min(static_cast<double>(most), kLargestExactInteger);
}

}  // namespace

absl::StatusOr<Bounds> BoundsOf(const Range& range, DLDataType dtype, const Dimensions& values) {
  Bounds bounds;
  FARCALL_ASSIGN_OR_RETURN(bounds.low, ValueOfEnd(range.low, HUGE_VAL, values));
  FARCALL_ASSIGN_OR_RETURN(bounds.high, ValueOfEnd(range.high, -HUGE_VAL, values));
  FARCALL_RETURN_IF_ERROR(CheckBounds(bounds, dtype));
  return bounds;
}

absl::Status CheckBounds(Bounds bounds, DLDataType dtype) {
  const DLDataType scalar = ScalarType(dtype);
  const auto refuse = [&](const char* fault) {
    const auto shown = [](double end) { return std::fpclassify(end) == FP_SUBNORMAL ? 0 : end; };
    return BadArgument("the range from ", shown(bounds.low), " to ", shown(bounds.high), fault,
                       internal::ShortName(scalar));
  };
  if (!CanHold(scalar, bounds)) return refuse(" is too wide to draw values of ");
  const bool has_value = IsFloat(scalar) ? Contains(bounds, MiddleOf(bounds, scalar))
                                         : std::ceil(bounds.low) <= std::floor(bounds.high);
  return has_value ? absl::OkStatus() : refuse(" holds no value of ");
}

absl::Status FillUniform(const Tensor& tensor, Bounds bounds, uint64_t seed) {
  if (tensor.size() == 0) return absl::OkStatus();
  FARCALL_RETURN_IF_ERROR(CheckBounds(bounds, tensor.dtype()));
  const DLDataType scalar = ScalarType(tensor.dtype());
  const auto count = static_cast<int64_t>(tensor.byte_size() / (scalar.bits / 8));
  void* data = tensor.data();
  // The standard fixes this generator's output, but not that of its distributions.
  std::mt19937_64 random(seed);
  if (!IsFloat(scalar)) {
    const auto low = static_cast<int64_t>(std::ceil(bounds.low));
    const uint64_t choices = static_cast<int64_t>(std::floor(bounds.high)) - low + 1;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t number = low + static_cast<int64_t>(random() % choices);
      WriteScalar(scalar, data, i, static_cast<double>(number));
    }
    return absl::OkStatus();
  }
  const double middle = MiddleOf(bounds, scalar);
  const double half_width = bounds.high / 2 - bounds.low / 2;
  for (int64_t i = 0; i < count; ++i) {
    const double place = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
    // Some compilers would fuse this by themselves and some would not, so it is always fused.
    WriteScalar(scalar, data, i, std::fma(place, half_width, bounds.low / 2 + bounds.high / 2));
    // Rounding to the dtype can cross an end.
    if (!Contains(bounds, ReadScalar(scalar, data, i))) WriteScalar(scalar, data, i, middle);
  }
  return absl::OkStatus();
}

}  // namespace farcall::types
