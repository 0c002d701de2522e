// The values that a workload expects, and results as they come to this process.
#ifndef FARCALL_CLIENT_WORKLOAD_EXPECTED_H_
#define FARCALL_CLIENT_WORKLOAD_EXPECTED_H_

#include <vector>

#include "farcall/workload.h"

namespace farcall::workload {

// `value`, with each tensor in it downloaded.
RetValue Fetch(Session& session, ArgValue value);

// Check::expect, as local values.
std::vector<RetValue> ExpectedValues(Session& session, const Workload& workload);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_EXPECTED_H_
