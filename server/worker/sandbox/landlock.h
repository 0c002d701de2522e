// Confines a worker's use of files, with Landlock.
#ifndef FARCALL_SERVER_WORKER_SANDBOX_LANDLOCK_H_
#define FARCALL_SERVER_WORKER_SANDBOX_LANDLOCK_H_

#include "common/value/status.h"
#include "server/worker/sandbox/paths.h"

namespace farcall::server {

// From this version on (Linux 6.12), Landlock also keeps signals inside the sandbox.
inline constexpr int kLandlockWithSignals = 6;

struct LandlockSupport {
  static LandlockSupport OfThisKernel();

  int version = 0;  // 0 if Landlock cannot be used, and then the other two say why and what to do.
  const char* problem = "";
  const char* remedy = "";
};

// Binds the calling thread and all that it starts. It needs PR_SET_NO_NEW_PRIVS.
absl::Status EnterLandlock(int version, const std::vector<GrantedPath>& paths,
                           bool may_make_sockets);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SANDBOX_LANDLOCK_H_
