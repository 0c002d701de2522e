// Finds the callers of an interrupted thread from the unwind tables, so code needs no frame
// pointers.
//
// The compiler's own unwinder would do in most cases. But it takes locks, and it crashes on
// assembly that moves the stack without telling the tables. This one checks each read of the stack.
#ifndef FARCALL_SERVER_WORKER_PROFILE_UNWINDER_H_
#define FARCALL_SERVER_WORKER_PROFILE_UNWINDER_H_

#include <span>

#include "server/worker/profile/code_map.h"
#include "server/worker/profile/registers.h"

namespace farcall::server {

struct Unwound {
  size_t depth = 0;
  bool is_complete = false;
};

// Fills `addresses` with the program counter, and then an address inside each call that led there.
// It ends at the thread's first frame, or at the frame that holds the address `outermost`. A signal
// handler may call it.
Unwound Unwind(const CodeMap& code, Registers registers, uintptr_t outermost,
               std::span<uintptr_t> addresses);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_UNWINDER_H_
