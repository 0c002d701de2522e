// Turns the values in a client's message into the session's own, and handles into what they hold.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_ARGUMENTS_H_
#define FARCALL_SERVER_GATEWAY_SESSION_ARGUMENTS_H_

#include <vector>

#include "common/wire/codec.h"
#include "server/gateway/session/operation_data.h"
#include "server/gateway/state/handle_table.h"

namespace farcall::server {

// Calls `visit` with each handle in `values`, however deep it lies.
void ForEachRef(const wire::Values& values, absl::FunctionRef<void(const v1::Ref&)> visit);

// Long strings are taken from `data`. A handle that holds an error gives that error.
absl::StatusOr<std::vector<RetValue>> ResolveArguments(const wire::Values& values,
                                                       const OperationData& data,
                                                       const HandleTable& handles,
                                                       const Config& config);

// Gives up each handle in `values` that the client has moved. An unknown one is passed over.
void ReleaseMoved(const wire::Values& values, HandleTable& handles);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_ARGUMENTS_H_
