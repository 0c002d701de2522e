// Confines a worker's system calls, with seccomp.
#ifndef FARCALL_SERVER_WORKER_SANDBOX_SYSCALLS_H_
#define FARCALL_SERVER_WORKER_SANDBOX_SYSCALLS_H_

#include "common/posix/file.h"

namespace farcall::server {

bool HasSeccomp();

// Has the gateway at the other end of `socket` keep sched_setaffinity inside the process group. It
// returns false where that cannot be done: before Linux 5.8, or under a container's manager that
// supervises system calls itself. Call it before any thread starts, and before FilterSyscalls.
bool ConfineAffinity(const Fd& socket);

struct SyscallRules {
  // Something else keeps signals inside the sandbox. Otherwise they may go only to this process and
  // to its whole group.
  bool signals_confined = false;
  // It can make a Unix socket and listen on it, but not connect or accept.
  bool may_listen = false;
  // It has a root and a network of its own, and so may use sockets and change files' attributes.
  bool has_namespaces = false;
};

// Binds every thread and all that they start.
absl::Status FilterSyscalls(const SyscallRules& rules);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_SYSCALLS_H_
