#include "common/wire/filler.h"

#include <algorithm>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace farcall::wire {
namespace {

// A larger tensor would not stay in the cache, and would push gRPC's buffers out of it.
constexpr size_t kLargestCached = 8 << 20;

// An ordinary store first reads its line from memory. memcpy avoids that only for a large piece,
// and it cannot know that these small ones add up. Arm's cores notice by themselves.
void StreamWholeLines([[maybe_unused]] char*& to, [[maybe_unused]] std::string_view& from) {
#ifdef __SSE2__
  constexpr size_t kLine = 64;
  const size_t head = from.copy(to, -reinterpret_cast<uintptr_t>(to) % kLine);
  const size_t end = head + (from.size() - head) / kLine * kLine;
  char* const target = to;
  const char* const source = from.data();
  for (size_t at = head; at < end; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + at)));
  }
  _mm_sfence();
  to += end;
  from.remove_prefix(end);
#endif
}

}  // namespace

Filler::Filler(std::span<char> destination)
    : next_(destination.data()), past_cache_(destination.size() > kLargestCached) {}

void Filler::Add(std::string_view piece) {
  if (past_cache_) StreamWholeLines(next_, piece);
  next_ += piece.copy(next_, piece.size());
}

}  // namespace farcall::wire
