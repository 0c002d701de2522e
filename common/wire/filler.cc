#include "common/wire/filler.h"

#include <algorithm>
#include <cstdint>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace farcall::wire {
namespace {

// A larger tensor would not stay in the cache, and would push gRPC's buffers out of it.
constexpr size_t kLargestCached = 8 << 20;

#ifdef __x86_64__
// An ordinary store first reads its line from memory. memcpy avoids that only for a large piece,
// and it cannot know that these small ones add up. Arm's cores notice by themselves. SSE2's
// narrower stores gain little over memcpy on Intel's servers.
__attribute__((target("avx"))) void StreamWholeLines(char*& to, std::string_view& from) {
  constexpr size_t kLine = 64;
  const size_t head = from.copy(to, -reinterpret_cast<uintptr_t>(to) % kLine);
  const size_t end = head + (from.size() - head) / kLine * kLine;
  char* const target = to;
  const char* const source = from.data();
  for (size_t at = head; at < end; at += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(target + at),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source + at)));
  }
  _mm_sfence();
  to += end;
  from.remove_prefix(end);
}
#endif

}  // namespace

Filler::Filler(std::span<char> destination)
    : next_(destination.data()), past_cache_(destination.size() > kLargestCached) {}

void Filler::Add(std::string_view piece) {
#ifdef __x86_64__
  if (past_cache_ && __builtin_cpu_supports("avx")) StreamWholeLines(next_, piece);
#endif
  next_ += piece.copy(next_, piece.size());
}

}  // namespace farcall::wire
