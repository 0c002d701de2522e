// The gateway's part in a profile: it has the function called for a while, and passes on what the
// worker has collected. It reads none of that.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_PROFILING_H_
#define FARCALL_SERVER_GATEWAY_BENCH_PROFILING_H_

#include "server/gateway/bench/lineup.h"

namespace farcall::server {

// Fails for a request whose profile cannot be taken.
absl::Status CheckProfileRequest(const BenchRequest& request);

// Adds a profile to each timing of a finished `report`. It begins the lease again. Only the
// session's thread may call it.
absl::Status AddProfiles(const BenchRequest& request, Lineup& lineup, DeviceLease& lease,
                         v1::BenchReport& report);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_PROFILING_H_
