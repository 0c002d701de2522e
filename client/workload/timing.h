// Bench and Compare of farcall/workload.h, for a caller that wants more of each measurement.
#ifndef FARCALL_CLIENT_WORKLOAD_TIMING_H_
#define FARCALL_CLIENT_WORKLOAD_TIMING_H_

#include <functional>
#include <vector>

#include "farcall/workload.h"

namespace farcall::workload {

// Measures one point of the sweep, as client::RunBench does.
using Timer = std::function<std::vector<CompareResult>(
    const std::vector<BenchSide>& sides, const BenchOptions& options, PackedArgs args)>;

// Without `others`, it is a benchmark. They must be complete. Failure is thrown.
std::vector<Record> TimeWith(const Timer& timer, Session& session, const Workload& job,
                             const std::vector<Implementation>& others, const BenchOptions& options,
                             const RunOptions& run);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_TIMING_H_
