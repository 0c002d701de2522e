// Times each operator of a model on ONNX Runtime. Failure is thrown as a farcall::Error.
#ifndef FARCALL_SERVER_LOADERS_ONNX_PROFILE_H_
#define FARCALL_SERVER_LOADERS_ONNX_PROFILE_H_

#include "farcall/v1/profile.pb.h"
#include "server/loaders/onnx/engine.h"

namespace farcall::server::onnx {

struct TracedCall {
  LoadedModel& model;  // It was loaded with a folder for its trace, and has not run.
  Call& call;
  size_t operator_count;  // In the file.
};

void ProfileOperators(const TracedCall& traced, uint64_t budget_ns, v1::ModelProfile& profile);

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_PROFILE_H_
