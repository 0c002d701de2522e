// The data that comes with an operation: a tensor's bytes, a file, or long strings.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_OPERATION_DATA_H_
#define FARCALL_SERVER_GATEWAY_SESSION_OPERATION_DATA_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/wire/stream.h"

namespace farcall::server {

// It is valid while its operation runs.
struct OperationData {
  uint64_t size;
  // Gives the data to a sink, piece by piece, as it arrives. It may be called once. A client that
  // shares memory can change a piece meanwhile, so a sink that looks twice must copy it first.
  absl::FunctionRef<absl::Status(wire::DataSink)> read;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_OPERATION_DATA_H_
