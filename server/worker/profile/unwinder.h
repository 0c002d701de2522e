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

// A call that is under way. All zero for none.
struct CallSite {
  bool operator==(const CallSite&) const = default;

  uintptr_t pc = 0;
  uintptr_t stack_pointer = 0;
};

struct Unwound {
  size_t depth = 0;
  bool is_complete = false;
  CallSite entry;  // Of a complete stack: from here outwards, all frames are Farcall's own.
};

// Fills `addresses` with the program counter, and then an address inside each call that led there.
// It ends at the thread's first frame, or at the frame that holds the address `outermost`, or at
// the `entry` that an earlier sample of the thread has found, which saves most of the work. A
// signal handler may call it.
Unwound Unwind(const CodeMap& code, Registers registers, uintptr_t outermost, CallSite known_entry,
               std::span<uintptr_t> addresses);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_UNWINDER_H_
