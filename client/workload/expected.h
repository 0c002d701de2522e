// The values that a workload expects, and results as they come to this process.
#ifndef FARCALL_CLIENT_WORKLOAD_EXPECTED_H_
#define FARCALL_CLIENT_WORKLOAD_EXPECTED_H_

#include <vector>

#include "farcall/workload.h"

namespace farcall::workload {

// `value`, with each tensor in it downloaded.
RetValue Fetch(Session& session, ArgValue value);

// Check::expect, as local values.
std::vector<RetValue> ExpectedValues(Session& session, const Workload& workload,
                                     const Module& module = {}, const PackedFunc& function = {});

// As RunOptions::with_names has them, for the results that the function declares. It waits.
std::vector<std::string> ResultNames(Session& session, const Workload& workload,
                                     const Module& module, const PackedFunc& function);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_EXPECTED_H_
