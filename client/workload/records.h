// Times functions into records. Workloads and whole programs both do that.
#ifndef FARCALL_CLIENT_WORKLOAD_RECORDS_H_
#define FARCALL_CLIENT_WORKLOAD_RECORDS_H_

#include <string>
#include <vector>

#include "client/workload/timing.h"
#include "farcall/results.h"
#include "farcall/session.h"

namespace farcall::workload {

// The options that would make two runs of one function differ, as the command line spells them.
std::vector<std::string> ControlFlags(const BenchOptions& options);

// Gives a dated copy of `common` for a lone side, or else one for each side but the first, which is
// side A in all of them. They have no times yet.
std::vector<Record> StartRecords(Session& session, Record common,
                                 const std::vector<RecordSide>& sides);

// Fills those records in. `timed` has a function for each of the sides. Failure is thrown.
void TimeInto(std::vector<Record>& records, Session& session, const std::vector<BenchSide>& timed,
              const BenchOptions& options, PackedArgs arguments, const Timer& timer = nullptr);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_RECORDS_H_
