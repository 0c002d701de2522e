// Makes the gateway keep its free memory while it has work, and give all of it back when it has
// none.
#ifndef FARCALL_SERVER_GATEWAY_HEAP_H_
#define FARCALL_SERVER_GATEWAY_HEAP_H_

#include <malloc.h>

namespace farcall::server {

// Call it before any thread starts. Left alone, glibc gives threads up to eight heaps for each
// core, and each of those keeps megabytes at its top that malloc_trim does not reach.
inline void UseOneHeap() {
  mallopt(M_ARENA_MAX, 1);
  // So that a transfer reuses the pages of gRPC's buffers.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

inline void GiveBackFreeMemory() { malloc_trim(0); }

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_HEAP_H_
