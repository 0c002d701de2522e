// Lets one of two processes that share memory sleep until the other has changed it.
#ifndef FARCALL_COMMON_WIRE_DOORBELL_H_
#define FARCALL_COMMON_WIRE_DOORBELL_H_

#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "common/posix/file.h"

namespace farcall::wire {

// One side's end. Ringing costs a system call only if the other side sleeps.
//
// To sleep: call BeginSleep, look at the shared memory again, wait for fd() to be readable if there
// is still nothing to do, and call EndSleep. Each side stores and then loads, in sequential
// consistency, so one of them sees the other. One thread at a time may sleep, and any may ring.
class Doorbell {
 public:
  // In the shared memory. It holds the number of a side's present sleep, or 0.
  using Sleep = std::atomic<uint64_t>;

  Doorbell(Sleep& mine, const Sleep& theirs, Fd socket)
      : mine_(mine), theirs_(theirs), socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  void BeginSleep() { mine_ = ++sleeps_; }
  // Returns false if the other side has closed its end.
  bool EndSleep() {
    mine_ = 0;
    char rings[1024];
    const ssize_t count = recv(fd(), rings, sizeof(rings), MSG_DONTWAIT);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
  }

  // One sleep gets one ring, however much is sent during it.
  void Ring() {
    const uint64_t sleep = theirs_;
    if (sleep != 0 && rung_for_.exchange(sleep) != sleep) {
      send(fd(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
  }

 private:
  Sleep& mine_;
  const Sleep& theirs_;
  const Fd socket_;
  uint64_t sleeps_ = 0;
  std::atomic<uint64_t> rung_for_ = 0;
};

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_DOORBELL_H_
