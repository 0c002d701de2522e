// Times each operator of a graph on LiteRT. Failure is thrown as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_LITERT_PROFILE_H_
#define FARCALL_SERVER_LOADERS_LITERT_PROFILE_H_

#include <vector>

#include "farcall/v1/profile.pb.h"
#include "server/loaders/litert/program.h"

namespace farcall::server::litert {

struct ProfiledCall {
  const Engine& engine;
  const Model& model;
  const WrittenGraph& written;
  const std::vector<Buffer>& inputs;
  int threads;
};

// It compiles the graph anew, so it leaves the variables of the call's own program alone.
void ProfileOperators(const ProfiledCall& call, uint64_t budget_ns, v1::ModelProfile& profile);

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_PROFILE_H_
