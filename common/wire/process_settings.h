// Settings that make gRPC quicker, and that hold for a whole process. So Farcall's own programs
// make them, and the client library never does.
#ifndef FARCALL_COMMON_WIRE_PROCESS_SETTINGS_H_
#define FARCALL_COMMON_WIRE_PROCESS_SETTINGS_H_

#include <cstdlib>

#include "absl/synchronization/mutex.h"

namespace farcall::wire {

// Call it before making a channel or a server.
inline void TuneProcess() {
  // Debian builds abseil with this debugging aid on, and gRPC takes many locks for each message.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // glibc would give gRPC's read buffers back to the kernel after each chunk, and fault them in for
  // the next, which slows a transfer. It keeps twice the largest block that it has seen freed.
  void* volatile block = std::malloc(16 << 20);
  std::free(block);
}

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_PROCESS_SETTINGS_H_
