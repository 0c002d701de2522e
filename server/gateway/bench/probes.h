// Short experiments that show what a function's time depends on. Each changes one thing back and
// forth, so that a drift of the host's speed cannot pass for its effect. Only the session's thread
// may call them.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_PROBES_H_
#define FARCALL_SERVER_GATEWAY_BENCH_PROBES_H_

#include <optional>
#include <vector>

#include "server/gateway/bench/lineup.h"

namespace farcall::server {

// Whether the function, which must be warm, is quicker when each call has the same random inputs.
// A branch predictor that has learnt them is the usual cause. It leaves the shuffling off.
absl::StatusOr<bool> GainsFromRepeatedInputs(const Lineup& lineup, Side& side);

// Makes all sides' samples as short as `sample_ns`, unless some side is slower for that. It is if
// the others push its data out of a cache, and a short sample leaves no time to fill that again.
absl::Status ShortenSamplesIfHarmless(Lineup& lineup, double sample_ns);

// Where the rounds had their tensors and stack, and where their samples end.
struct Rounds {
  std::vector<uint64_t> placements;
  std::vector<size_t> ends;
};

// Looks for two rounds in a row whose times differ, and tries their placements again. If the
// difference is notable and repeats, it gives the fraction by which one is slower. It gives up
// once the lease has been held for `deadline_ns`.
absl::StatusOr<std::optional<double>> FindPlacementEffect(Lineup& lineup, const Rounds& rounds,
                                                          DeviceLease& lease, double deadline_ns);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_PROBES_H_
