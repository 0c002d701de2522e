// The one operation behind Session::Bench, Session::Compare and profiles.
#ifndef FARCALL_CLIENT_SESSION_SESSION_BENCH_H_
#define FARCALL_CLIENT_SESSION_SESSION_BENCH_H_

#include <vector>

#include "farcall/session.h"
#include "farcall/v1/profile.pb.h"

namespace farcall::client {

struct Profiles {
  v1::ProfileRequest request;
  std::vector<v1::Profile> taken;  // One for each side. A server that is too old gives none.
};

// Gives a result for each side after the first. With only one side, it gives one that has only `a`.
// It waits, and any thread may call it. Failure is thrown.
std::vector<CompareResult> RunBench(Session& session, const std::vector<BenchSide>& sides,
                                    const BenchOptions& options, PackedArgs args,
                                    Profiles* profiles = nullptr);

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_SESSION_BENCH_H_
