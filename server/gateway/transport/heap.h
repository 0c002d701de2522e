// Lets the gateway give all of its free memory back when it has no work.
#ifndef FARCALL_SERVER_GATEWAY_TRANSPORT_HEAP_H_
#define FARCALL_SERVER_GATEWAY_TRANSPORT_HEAP_H_

#include <malloc.h>

namespace farcall::server {

// Call it before any thread starts. Left alone, glibc gives threads up to eight heaps for each
// core, and each of those keeps megabytes at its top that malloc_trim does not reach.
inline void UseOneHeap() { mallopt(M_ARENA_MAX, 1); }

inline void GiveBackFreeMemory() { malloc_trim(0); }

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_TRANSPORT_HEAP_H_
