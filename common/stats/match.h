// Whether a function's result is the expected one.
//
// Two numbers match if |actual - expected| <= atol + rtol * |expected|. NaN matches NaN and nothing
// else, and an infinity matches only itself. Integers must be equal, unless a tolerance is given.
// Tensors must agree in dtype and shape, and lists and maps item by item.
#ifndef FARCALL_COMMON_STATS_MATCH_H_
#define FARCALL_COMMON_STATS_MATCH_H_

#include <optional>
#include <span>

#include "common/value/status.h"
#include "farcall/module.h"

namespace farcall::stats {

struct Tolerance {
  // Refuses one that is negative or not finite.
  absl::Status Validate() const;

  // By default 1e-9 for f64, 1e-4 for f32, 1e-2 for f16, 3e-2 for bf16 and one step for a float8.
  std::optional<double> rtol;
  // By default rtol times the data's scale: the median size of the expected numbers that are not 0.
  std::optional<double> atol;
};

// Fails with kWrongResult, in words that begin with `name`:
//
//   y: 3 of 12 elements differ; the worst is at [1,2]: got 7, expected 6 (rtol 0.0001, atol 0.0005)
//
// All tensors must be local. `peers` are right answers for other inputs. They count toward the
// scale, which a lone sum that happens to be near zero would understate.
absl::Status Match(std::string_view name, ArgValue actual, ArgValue expected,
                   const Tolerance& tolerance = {}, std::span<const RetValue> peers = {});

// The same for all that a call returned, given one expected value for each of its results. They are
// named "the result", or "result 0", "result 1" and so on. A wrong count is kBadArgument.
absl::Status MatchResults(ArgValue returned, std::span<const RetValue> expected,
                          const Tolerance& tolerance = {});

}  // namespace farcall::stats

#endif  // FARCALL_COMMON_STATS_MATCH_H_
