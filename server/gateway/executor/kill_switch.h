// Has the kernel kill a process group when this process ends, even by SIGKILL.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_KILL_SWITCH_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_KILL_SWITCH_H_

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>

#include <csignal>

#include "common/posix/file.h"

namespace farcall::server {

// PR_SET_PDEATHSIG reaches a worker, but not what it has started. When one end of a pipe closes,
// the other signals its owner. So the group dies with this pipe, which it cannot touch.
inline absl::StatusOr<Pipe> ArmKillSwitch(pid_t group) {
  FARCALL_ASSIGN_OR_RETURN(Pipe pipe, Pipe::Create());
  for (const int end : {pipe.read_end.get(), pipe.write_end.get()}) {
    if (fcntl(end, F_SETOWN, -group) != 0 || fcntl(end, F_SETSIG, SIGKILL) != 0 ||
        fcntl(end, F_SETFL, O_ASYNC) != 0) {
      return ErrnoFailure("cannot tie a worker to the gateway");
    }
  }
  return pipe;
}

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_KILL_SWITCH_H_
