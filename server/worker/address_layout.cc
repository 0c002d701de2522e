#include "server/worker/address_layout.h"

#include <sys/mman.h>
#include <sys/personality.h>
#include <unistd.h>

#include <functional>

namespace farcall::server {
namespace {

// Linux itself varies about as many bits in a 32-bit process, and ten more in a 64-bit one.
constexpr size_t kMostPages = sizeof(void*) == 4 ? 1 << 10 : 1 << 18;
// The loader leaves none that is larger.
constexpr size_t kLargestGap = 4 << 20;
// Under an emulator, or with an unlimited stack, mappings grow upwards and there is no last gap.
constexpr size_t kMostTries = 64;

void* Reserve(size_t size) {
  return mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

}  // namespace

void ShiftAddresses(uint64_t layout) {
  // The programs that a function starts get random addresses again.
  personality(personality(0xffffffff) & ~ADDR_NO_RANDOMIZE);
  const size_t page = getpagesize();
  void* const shift = Reserve(kLargestGap + page * (layout % kMostPages));
  // Linux takes the highest gap that fits, so a small module would otherwise not move at all.
  for (size_t size = kLargestGap, tries = 0; size >= page && tries < kMostTries; ++tries) {
    void* const taken = Reserve(size);
    if (taken == MAP_FAILED) return;
    if (std::greater<>()(taken, shift)) continue;
    munmap(taken, size);
    size /= 2;
  }
}

}  // namespace farcall::server
