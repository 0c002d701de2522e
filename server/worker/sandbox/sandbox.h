// What a worker gives up before it runs anyone's code. docs/sandbox.md describes the result.
#ifndef FARCALL_SERVER_WORKER_SANDBOX_SANDBOX_H_
#define FARCALL_SERVER_WORKER_SANDBOX_SANDBOX_H_

#include "common/value/status.h"
#include "farcall/v1/info.pb.h"
#include "server/ipc/launch.h"

namespace farcall::server {

// If `launch` wants namespaces, and the full sandbox can have them, the worker starts again in them
// and this does not return. Call it first of all.
void EnterNamespacesIfWanted(const ipc::Launch& launch);

// Takes on the limits and the sandbox that `launch` asks for, and says in `info` what is in force.
// Call it before any thread starts. After a failure the worker must run nothing.
absl::Status Confine(const ipc::Launch& launch, v1::ServerInfo* info);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_SANDBOX_H_
