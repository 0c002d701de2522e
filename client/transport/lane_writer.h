// A client's writes to its lane, which has no room while the gateway is busy with a long call.
//
// A socket would take them all the same, so that the program can get on. So once the gateway has
// stopped reading, they are copied to a backlog. While it reads, they are copied only to the lane.
#ifndef FARCALL_CLIENT_TRANSPORT_LANE_WRITER_H_
#define FARCALL_CLIENT_TRANSPORT_LANE_WRITER_H_

#include <atomic>
#include <deque>
#include <optional>
#include <string>

#include "common/wire/lane.h"

namespace farcall::client {

// A LaneLink owns it. Start is for the thread that writes, and the rest for the one that calls
// Next.
class LaneWriter {
 public:
  // `loans` counts the chunk that it has borrowed, and must outlive it.
  explicit LaneWriter(wire::Loans& loans) : loans_(loans) {}
  LaneWriter(const LaneWriter&) = delete;
  LaneWriter& operator=(const LaneWriter&) = delete;
  ~LaneWriter();

  // Begins a write, which borrows a chunk's bytes and copies any others. The last must be over.
  void Start(wire::Lane& lane, wire::Lane::Outgoing outgoing);
  // Writes what there is room for. It is true once for each write, when that is over.
  bool Continue(wire::Lane& lane);
  // How soon Continue should be called again, even if the doorbell does not ring.
  Duration patience() const;

 private:
  // Who has `outgoing_`: the thread that writes, or else the one that calls Next.
  enum class State { kIdle, kWaitingForRoom, kDone };

  // The rest of a write.
  struct Copy {
    std::string bytes;
    bool is_chunk = false;
    size_t written = 0;
  };

  bool Write(wire::Lane& lane, wire::Lane::Outgoing& outgoing);
  bool MayCopy() const;

  wire::Loans& loans_;
  std::atomic<State> state_ = State::kIdle;
  wire::Lane::Outgoing outgoing_;
  std::string message_;  // What `outgoing_` points to, unless it is a chunk.

  // While this is true, only Continue writes to the lane.
  std::atomic<bool> has_backlog_ = false;
  std::deque<Copy> backlog_;
  size_t backlog_bytes_ = 0;
  std::optional<Clock::time_point> full_since_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_TRANSPORT_LANE_WRITER_H_
