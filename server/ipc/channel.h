// Carries messages between a gateway and its worker, through two rings in shared memory.
//
// An answer that is in the ring outlives the worker, so a crash loses none of a batch's earlier
// answers, at no system call for each. A socket is only a doorbell for a side that sleeps. Each
// side keeps its own positions, and copies bytes out before it looks at them.
#ifndef FARCALL_SERVER_IPC_CHANNEL_H_
#define FARCALL_SERVER_IPC_CHANNEL_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include <google/protobuf/message_lite.h>

#include "common/wire/doorbell.h"
#include "server/ipc/task_gate.h"

namespace farcall::ipc {

// The descriptors that a worker starts with.
inline constexpr int kDoorbellFd = 3;
inline constexpr int kControlFd = 4;
inline constexpr int kArenaFd = 5;

// One direction of the channel: the ring and the counters that one side writes and the other reads.
struct Ring {
  static constexpr size_t kSize = 128 << 10;

  alignas(64) std::atomic<uint64_t> written;  // To this ring.
  alignas(64) std::atomic<uint64_t> read;     // From the other's.
  alignas(64) wire::Doorbell::Presence presence;
  alignas(64) char bytes[kSize];
};

// The memory behind kControlFd. It starts as zeros.
struct Control {
  Ring gateway;
  Ring worker;
  alignas(64) TaskGate gate;
  // Text that a dying worker leaves: the cause on the first line, then a backtrace.
  char crash_report[8192];
};

// One side's end of the two rings. A WorkerProcess owns the gateway's, and the GatewayLink owns the
// worker's. It is not thread-safe.
class Channel {
 public:
  Channel(Ring& mine, const Ring& theirs, Fd doorbell)
      : mine_(mine),
        theirs_(theirs),
        doorbell_(mine.presence, theirs.presence, std::move(doorbell)) {}

  void Queue(const google::protobuf::MessageLite& message, std::string_view data = {});

  // Each moves what it can without blocking, and returns whether anything moved.
  bool Push();
  bool Pull();
  bool pushed_all() const { return outgoing_.empty(); }

  // Takes the next message if all of it has been pulled. `data` is valid until the next Pull. It
  // fails if the other side has written nonsense.
  absl::StatusOr<bool> Next(google::protobuf::MessageLite& message, std::string_view& data);

  template <typename Ready>
  bool PollFor(Duration budget, Ready ready) {
    return doorbell_.PollFor(budget, ready);
  }
  // To sleep: call BeginSleep, wait for doorbell() to be readable only if that returned true, and
  // call EndSleep, which returns false if the other side has closed its end.
  bool BeginSleep();
  bool EndSleep() { return doorbell_.EndSleep(); }
  int doorbell() const { return doorbell_.fd(); }

 private:
  uint64_t Room() const;
  uint64_t Waiting() const;

  Ring& mine_;
  const Ring& theirs_;
  wire::Doorbell doorbell_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
  uint64_t queued_ = 0;
  uint64_t received_ = 0;
  std::string outgoing_;
  size_t pushed_ = 0;
  std::string incoming_;
  size_t taken_ = 0;
};

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_CHANNEL_H_
