// What a store must agree with a run on, besides the contents of files. Failure is thrown as a
// farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_TUNE_IDENTITY_H_
#define FARCALL_CLIENT_TUNE_IDENTITY_H_

#include "client/tune/store.h"

namespace farcall::tune {

// It leaves out the parameters' values and the conditions, so a space can grow between runs.
Identity IdentityOf(const Workload& workload, const TuneOptions& options);

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_IDENTITY_H_
