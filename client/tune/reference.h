// The function that a tuning run checks its candidates against. Failure is thrown as a
// farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_REFERENCE_H_
#define FARCALL_CLIENT_TUNE_REFERENCE_H_

#include "client/tune/builds.h"

namespace farcall::tune {

// A plain value, which any thread may read.
struct Reference {
  // `job` has a reference. It is built with no parameter's flags, unless it is in the candidates'
  // own file and that needs them. Then it has those of `first`, whose launch shape it always has.
  static Reference Make(Session& session, const Workload& job, const Workload& first);

  Implementation code;  // With `local`, if it runs on this machine.
  FunctionOptions options;
  workload::BuiltModule built;
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_REFERENCE_H_
