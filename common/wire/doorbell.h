// Lets one of two processes that share memory sleep until the other has changed it.
#ifndef FARCALL_COMMON_WIRE_DOORBELL_H_
#define FARCALL_COMMON_WIRE_DOORBELL_H_

#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "common/posix/file.h"
#include "common/wire/polling.h"

namespace farcall::wire {

// One side's end. Ringing costs a system call only if the other side sleeps.
//
// To sleep: call BeginSleep, look at the shared memory again, wait for fd() to be readable if there
// is still nothing to do, and call EndSleep. Each side stores and then loads, in sequential
// consistency, so one of them sees the other. One thread at a time may sleep, and any may ring.
class Doorbell {
 public:
  // What a side says of itself, in the shared memory.
  struct Presence {
    std::atomic<uint64_t> sleep;  // The number of its present sleep, or 0.
    std::atomic<int32_t> cpu;     // Where it last polled, or -1. It is only a hint.
  };
  static_assert(std::atomic<uint64_t>::is_always_lock_free,
                "Two processes would not share an atomic's lock.");

  Doorbell(Presence& mine, const Presence& theirs, Fd socket)
      : mine_(mine), theirs_(theirs), socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // As wire::PollFor, for the thread that may sleep.
  template <typename Ready>
  bool PollFor(Duration budget, Ready ready) {
    // Spinning would take the CPU from the other sessions, so then neither side does.
    const int cpu = OthersPollToo() ? -1 : CurrentCpu();
    if (mine_.cpu != cpu) mine_.cpu = cpu;
    const int other = theirs_.cpu;
    return wire::PollFor(budget, ready,
                         /*peer_is_elsewhere=*/cpu >= 0 && other >= 0 && other != cpu);
  }

  void BeginSleep() { mine_.sleep = ++sleeps_; }
  // Returns false if the other side has closed its end.
  bool EndSleep() {
    mine_.sleep = 0;
    char rings[1024];
    const ssize_t count = recv(fd(), rings, sizeof(rings), MSG_DONTWAIT);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
  }

  // One sleep gets one ring, however much is sent during it.
  void Ring() {
    const uint64_t sleep = theirs_.sleep;
    if (sleep != 0 && rung_for_.exchange(sleep) != sleep) {
      send(fd(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
  }

 private:
#ifdef __linux__
  static int CurrentCpu() { return sched_getcpu(); }
#else
  static int CurrentCpu() { return 0; }
#endif

  Presence& mine_;
  const Presence& theirs_;
  const Fd socket_;
  uint64_t sleeps_ = 0;
  std::atomic<uint64_t> rung_for_ = 0;
};

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_DOORBELL_H_
