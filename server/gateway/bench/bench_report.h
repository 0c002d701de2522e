// What a benchmark's samples show. Only the session's thread may call these.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_BENCH_REPORT_H_
#define FARCALL_SERVER_GATEWAY_BENCH_BENCH_REPORT_H_

#include "server/gateway/bench/lineup.h"
#include "server/gateway/bench/probes.h"

namespace farcall::server {

// Whether the samples so far give the precision, the verdicts or the gate's answer that was asked.
bool IsAnswered(const BenchRequest& request, const Lineup& lineup, const Rounds& rounds);

// The lease must have ended.
v1::BenchReport WriteReport(const BenchRequest& request, const Lineup& lineup, const Rounds& rounds,
                            stats::Stop stop, const DeviceLease& lease,
                            const v1::ServerInfo& machine);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_BENCH_REPORT_H_
