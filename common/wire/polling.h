// Waking a sleeping thread costs more than a whole empty call, so a thread that expects a message
// polls for a while first. This decides how, and for how long.
#ifndef FARCALL_COMMON_WIRE_POLLING_H_
#define FARCALL_COMMON_WIRE_POLLING_H_

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "common/wire/stream.h"

namespace farcall::wire {

inline constexpr std::chrono::microseconds kDefaultPoll{200};

inline thread_local Clock::time_point no_yielding_until;

// Asks `ready` until it is true or `budget` is spent. It yields between tries, so that the peer
// runs even when the two share a core.
//
// A yield to a process that computes loses a whole time slice, where a sleeping thread would have
// been woken at once. So a thread that has lost one does not yield for many times as long.
// Meanwhile it polls only briefly, and only for a peer that is known to be on another CPU.
template <typename Ready>
bool PollFor(Duration budget, Ready ready, bool peer_is_elsewhere = false) {
  constexpr std::chrono::microseconds kLostSlice{700};
  constexpr std::chrono::milliseconds kLongestRest{250};
  constexpr int kRestPerLoss = 30;
  constexpr std::chrono::microseconds kLongestSpin{100};
  if (budget <= Duration::zero()) return false;
  Clock::time_point now = Clock::now();
  const bool yields = now >= no_yielding_until;
  if (!yields && !peer_is_elsewhere) return false;
  if (!yields) budget = std::min<Duration>(budget, kLongestSpin);
  for (const Clock::time_point end = now + budget; !ready();) {
    const Clock::time_point before = Clock::now();
    if (before >= end) return false;
    if (!yields) continue;
    sched_yield();
    now = Clock::now();
    if (now - before < kLostSlice) continue;
    no_yielding_until = now + std::min<Duration>(kRestPerLoss * (now - before), kLongestRest);
  }
  return true;
}

// Whether several of this process's threads have been asking this by turns, as those of a gateway's
// busy sessions do.
inline bool OthersPollToo() {
  constexpr int kCallsAlone = 8;
  static std::atomic<std::thread::id> latest;
  static thread_local int calls_to_go = 0;
  if (const std::thread::id self = std::this_thread::get_id(); latest != self) {
    latest = self;
    calls_to_go = kCallsAlone;
  } else if (calls_to_go > 0) {
    --calls_to_go;
  }
  return calls_to_go > 0;
}

// How long to poll for a client's next request. That is longer for one that comes just too late for
// the usual time, as over a local network, and nothing for one that keeps coming much later.
//
// It belongs to the thread that waits.
class PollBudget {
 public:
  explicit PollBudget(Duration usual) : usual_(usual), next_(usual) {}

  Duration next() const { return next_; }

  // Polling for next() was not enough, and the request came after `slept` more.
  void OnSlept(Duration slept) {
    constexpr int kMostStretch = 5;
    const Duration waited = next_ + slept;
    const bool is_late = waited > kMostStretch * usual_;
    if (std::exchange(was_late_, is_late) && is_late) {
      next_ = Duration::zero();
    } else {
      next_ = is_late || waited <= usual_ ? usual_ : kMostStretch * usual_;
    }
  }
  void OnPolled() { was_late_ = false; }

 private:
  const Duration usual_;
  Duration next_;
  bool was_late_ = false;
};

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_POLLING_H_
