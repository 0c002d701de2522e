// What the two ends' transports have in common, without gRPC.
#ifndef FARCALL_COMMON_WIRE_STREAM_H_
#define FARCALL_COMMON_WIRE_STREAM_H_

#include <sched.h>

#include <atomic>
#include <chrono>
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

// Asks `ready` until it is true or `budget` is spent. It yields between tries, so that the peer
// runs even when the two share a core.
template <typename Ready>
bool PollFor(Duration budget, Ready ready) {
  if (budget <= Duration::zero()) return false;
  const Clock::time_point end = Clock::now() + budget;
  while (!ready()) {
    if (Clock::now() >= end) return false;
    sched_yield();
  }
  return true;
}

// Takes data piece by piece.
using DataSink = absl::FunctionRef<void(std::string_view)>;

enum class Received { kMessage, kChunk, kMalformed, kEnd };

// Counts the pieces of borrowed memory that gRPC still holds. It must outlive them.
using Loans = std::atomic<int>;

// gRPC lets go as a write completes or, if the stream has broken, as its connection closes.
inline void AwaitReturn(const Loans& loans) {
  while (loans != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace wire
}  // namespace farcall

#endif  // FARCALL_COMMON_WIRE_STREAM_H_
