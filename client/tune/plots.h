// The pictures of a tuning space, for the HTML report. Any thread may call these functions.
#ifndef FARCALL_CLIENT_TUNE_PLOTS_H_
#define FARCALL_CLIENT_TUNE_PLOTS_H_

#include <string>

#include "farcall/tune.h"

namespace farcall::tune {

// HTML: a map of the two parameters that matter most, and a chart for each parameter. The result
// must have a best candidate.
std::string PlotSpace(const TuneResult& result);

// Empty if the candidate has none.
inline std::string ValueIn(const TuneCandidate& candidate, const TuneParameter& parameter) {
  const auto found = candidate.defines.find(parameter.name);
  return found == candidate.defines.end() ? "" : found->second;
}

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_PLOTS_H_
