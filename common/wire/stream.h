// What the two ends' transports have in common, without gRPC.
#ifndef FARCALL_COMMON_WIRE_STREAM_H_
#define FARCALL_COMMON_WIRE_STREAM_H_

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <thread>

#include "absl/functional/function_ref.h"

namespace farcall {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

namespace wire {

inline constexpr std::chrono::seconds kDefaultKeepalive{20};

// Waking a sleeping thread costs more than a whole empty call, so a thread that expects an answer
// polls for this long first.
inline constexpr std::chrono::microseconds kDefaultPoll{200};

inline thread_local Clock::time_point no_polling_until;

// Asks `ready` until it is true or `budget` is spent. It yields between tries, so that the peer
// runs even when the two share a core.
//
// A yield to a process that computes loses a whole time slice, where a sleeping thread would have
// been woken at once. So a thread that has lost one does not poll for many times as long.
template <typename Ready>
bool PollFor(Duration budget, Ready ready) {
  constexpr std::chrono::microseconds kLostSlice{700};
  constexpr std::chrono::milliseconds kLongestRest{250};
  constexpr int kRestPerLoss = 30;
  Clock::time_point now = Clock::now();
  if (budget <= Duration::zero() || now < no_polling_until) return false;
  for (const Clock::time_point end = now + budget; !ready();) {
    const Clock::time_point before = Clock::now();
    if (before >= end) return false;
    sched_yield();
    now = Clock::now();
    if (now - before < kLostSlice) continue;
    no_polling_until = now + std::min<Duration>(kRestPerLoss * (now - before), kLongestRest);
  }
  return true;
}

// Takes data piece by piece.
using DataSink = absl::FunctionRef<void(std::string_view)>;

enum class Received { kMessage, kChunk, kMalformed, kEnd };

// Finishes receiving a Request or a Response that has been parsed whole. It may be a chunk in an
// unusual encoding, or one with something beside it.
template <typename Message>
Received TakeAnyChunk(Message& message, DataSink sink) {
  if (message.chunk().empty()) return Received::kMessage;
  const std::string chunk = std::move(*message.mutable_chunk());
  message.clear_chunk();
  if (message.ByteSizeLong() != 0) return Received::kMalformed;
  sink(chunk);
  return Received::kChunk;
}

// Counts the pieces of borrowed memory that gRPC still holds. It must outlive them.
using Loans = std::atomic<int>;

// gRPC lets go as a write completes or, if the stream has broken, as its connection closes.
inline void AwaitReturn(const Loans& loans) {
  while (loans != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace wire
}  // namespace farcall

#endif  // FARCALL_COMMON_WIRE_STREAM_H_
