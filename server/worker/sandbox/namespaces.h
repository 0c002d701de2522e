// Gives the worker that runs whole programs a small machine of its own.
//
// Programs, and test suites above all, expect to write in /tmp, to change a file's mode, to signal
// their children and to talk to each other through sockets. Landlock and seccomp alone cannot allow
// those without allowing them on the rest of the device. In namespaces there is no rest: the root
// is a new file system with only the granted paths in it, the network is only a loopback, and the
// worker is process 1.
#ifndef FARCALL_SERVER_WORKER_SANDBOX_NAMESPACES_H_
#define FARCALL_SERVER_WORKER_SANDBOX_NAMESPACES_H_

#include <string>
#include <vector>

#include "common/value/status.h"
#include "server/worker/sandbox/paths.h"

namespace farcall::server {

// Starts this program again in new namespaces, with `launch` as its arguments, and then ends as
// that process does. It returns only if the namespaces cannot be had, and then nothing has changed.
// Call it before any thread starts.
absl::Status ContinueInNamespaces(const ipc::Launch& launch, std::vector<GrantedPath> paths);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_NAMESPACES_H_
