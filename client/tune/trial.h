// What came of one candidate's first, short measurement.
#ifndef FARCALL_CLIENT_TUNE_TRIAL_H_
#define FARCALL_CLIENT_TUNE_TRIAL_H_

#include "farcall/tune.h"

namespace farcall::tune {

struct Trial {
  bool worked() const { return candidate.status == TuneCandidate::Status::kOk; }

  TuneCandidate candidate;
  // What ranks it: its quickest sample, over the work of a call if that is known. Noise only adds
  // time, so this is the figure least likely to keep a good candidate out of the final.
  double cost = 0;
  // How long the trial took. If it timed out, that is the limit that it had.
  double spent_ns = 0;
  // A store keeps none of these.
  std::optional<double> stall_factor;  // From a final, and then a part of `cost`. See Placing.
  std::string shapes;                  // Those of its input tensors.
  bool may_be_mistyped = false;        // It failed as it would for a wrong name or option.
};

// The operations or else the bytes of one call, or 1 if neither is known.
inline double WorkOf(const TuneCandidate& candidate) {
  const double rate = candidate.gflops.value_or(candidate.gbytes_per_s.value_or(0));
  const double work = rate * candidate.median_ns.value_or(0);
  return work > 0 ? work : 1;
}

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_TRIAL_H_
