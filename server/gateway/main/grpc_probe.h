// farcall-server --probe: a health check that needs no other program in a container's image.
#ifndef FARCALL_SERVER_GATEWAY_MAIN_GRPC_PROBE_H_
#define FARCALL_SERVER_GATEWAY_MAIN_GRPC_PROBE_H_

#include "common/value/status.h"
#include "server/gateway/main/flags.h"

namespace farcall::server {

// Whether the server that was started with these flags answers, and takes new sessions.
absl::Status ProbeHealth(const Flags& flags);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_MAIN_GRPC_PROBE_H_
