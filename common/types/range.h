// The ranges from which random inputs are drawn, as in `x: f32[n] in (0, 1]`.
#ifndef FARCALL_COMMON_TYPES_RANGE_H_
#define FARCALL_COMMON_TYPES_RANGE_H_

#include <cstdint>

#include "common/types/type.h"
#include "farcall/tensor.h"

namespace farcall::types {

// The numbers from `low` to `high`, with both ends included.
struct Bounds {
  double low = 0;
  double high = 0;
};

// Works out `range` for one call. Fails if a dimension has no value, or as CheckBounds does.
absl::StatusOr<Bounds> BoundsOf(const Range& range, DLDataType dtype, const Dimensions& values);

// Fails unless `dtype` can hold both ends, and has at least one value between them.
absl::Status CheckBounds(Bounds bounds, DLDataType dtype);

// Fills a contiguous local tensor with numbers that are spread evenly over `bounds`. The result
// depends on the seed alone, not on the machine. Fails as CheckBounds does.
absl::Status FillUniform(const Tensor& tensor, Bounds bounds, uint64_t seed);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_RANGE_H_
