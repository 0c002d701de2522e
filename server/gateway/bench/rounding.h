// Tells the rounding errors of a long f32 sum from a fault in it.
//
// No tolerance can do that alone. A plain loop over a million squares is further from the truth
// than a kernel that drops a hundred of them. But rounding errors fade as a sum gets shorter, and
// faults do not. So both functions are called on one stretch of the terms at a time, with the other
// terms blanked, and they must agree on every stretch.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_ROUNDING_H_
#define FARCALL_SERVER_GATEWAY_BENCH_ROUNDING_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "common/value/status.h"
#include "farcall/containers.h"
#include "server/gateway/bench/made_up_inputs.h"

namespace farcall::server {

// What the function and the reference gave for the same inputs.
struct AnswerPair {
  RetValue got;
  RetValue wanted;
};

// Two answers that differ by more than the default tolerance.
struct Disagreement {
  AnswerPair answers;
  std::span<const RetValue> peers;  // See stats::Provenance.
  int64_t largest_input = 0;        // In elements.
  // Calls both functions on the same inputs again, of which it keeps only one stretch.
  absl::FunctionRef<absl::StatusOr<AnswerPair>(Stretch)> call_on;
};

enum class Rounding {
  kTooSmall,   // The answers are no long f32 sums, or they are too far apart.
  kRuledOut,   // They are near enough, but they differ on a short stretch too.
  kExplainsIt  // They agree on every stretch.
};

// `explained_rtol` is the relative difference that earlier trials of the same function have put
// down to rounding. One within it needs no new trial, and a trial that passes raises it.
Rounding TryRounding(const Disagreement& disagreement, double& explained_rtol);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_ROUNDING_H_
