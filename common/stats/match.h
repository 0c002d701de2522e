// Whether a function's result is the expected one.
//
// Two numbers match if |actual - expected| <= atol + rtol * |expected|. NaN matches NaN and nothing
// else, and an infinity matches only itself. Integers must be equal, unless a tolerance is given.
// Tensors must agree in shape, and lists and maps item by item. A number counts as a tensor of rank
// 0, of i64 or f64. Any thread may call these functions.
#ifndef FARCALL_COMMON_STATS_MATCH_H_
#define FARCALL_COMMON_STATS_MATCH_H_

#include <cstdint>
#include <optional>
#include <span>

#include "common/value/status.h"
#include "farcall/module.h"

namespace farcall::stats {

struct Tolerance {
  // Refuses one that is negative or not finite.
  absl::Status Validate() const;

  // By default 1e-9 for f64, 1e-4 for f32, 1e-2 for f16, 3e-2 for bf16 and one step for a float8.
  // For an f32 that may be the sum of N terms it is at least 4 * sqrt(N) * 2^-24.
  std::optional<double> rtol;
  // By default rtol times the data's scale: the median size of the expected numbers that are not 0.
  std::optional<double> atol;
};

// What is known of how a result came about. It only affects the default tolerances.
struct Provenance {
  // The elements of the function's largest input. If a result has far fewer, each of its elements
  // may be a long sum, whose rounding errors add up.
  int64_t largest_input = 0;
  // Answers for other inputs of the same kind. They count toward the data's scale, which a lone sum
  // that happens to be near zero would understate.
  std::span<const RetValue> peers;
};

// The number of elements of the largest tensor among `values`, or in lists among them.
int64_t LargestTensor(std::span<const RetValue> values);

// Fails with kWrongResult, in words that begin with `name`:
//
//   y: 3 of 12 elements differ; the worst is at [1,2]: got 7, expected 6 (rtol 0.0001, atol 0.0005)
//
// All tensors must be local, and unless they have rank 0 they must agree in dtype too.
absl::Status Match(std::string_view name, ArgValue actual, ArgValue expected,
                   const Tolerance& tolerance = {}, const Provenance& provenance = {});

// The same for all that a call returned, given one expected value for each of its results. They are
// named "the result", or "result 0", "result 1" and so on. A wrong count is kBadArgument.
//
// The expected values may have other dtypes, such as the float64 of NumPy's arithmetic. They are
// compared by value, with the tolerance of the result's own dtype.
absl::Status MatchResults(ArgValue returned, std::span<const RetValue> expected,
                          const Tolerance& tolerance = {}, const Provenance& provenance = {});

}  // namespace farcall::stats

#endif  // FARCALL_COMMON_STATS_MATCH_H_
