// Decides how far a client's chunks may be ahead of the server's receipts.
#ifndef FARCALL_CLIENT_SESSION_SEND_WINDOW_H_
#define FARCALL_CLIENT_SESSION_SEND_WINDOW_H_

#include <algorithm>
#include <cstdint>
#include <deque>

#include "common/wire/limits.h"
#include "common/wire/stream.h"

namespace farcall::client {

// What is ahead is either on the link or in the server's memory. So the window is twice what the
// link holds at the rate at which the server has lately read: enough to keep a long link full, and
// little for a server that is slow or busy.
//
// An Outbox owns it, and it is not thread-safe.
class SendWindow {
 public:
  bool is_open() const { return written_ < read_ + size_; }
  uint64_t size() const { return size_; }

  void OnChunk(uint64_t bytes, Clock::time_point now) {
    written_ += bytes;
    in_flight_.push_back({written_, read_, now});
  }

  void OnReceipt(uint64_t bytes_read, Clock::time_point now) {
    read_ = std::min(bytes_read, written_);
    for (; !in_flight_.empty() && in_flight_.front().end <= read_; in_flight_.pop_front()) {
      const Chunk& chunk = in_flight_.front();
      const Duration took = std::max<Duration>(now - chunk.time, Duration(1));
      round_trip_ = std::min(round_trip_, took);
      const double on_link = static_cast<double>(read_ - chunk.read_before) *
                             static_cast<double>(round_trip_.count()) /
                             static_cast<double>(took.count());
      size_ = std::clamp(static_cast<uint64_t>(2 * on_link), wire::kSmallestSendWindow,
                         wire::kLargestSendWindow);
    }
  }

 private:
  struct Chunk {
    uint64_t end;
    uint64_t read_before;  // When it was written.
    Clock::time_point time;
  };

  uint64_t written_ = 0;
  uint64_t read_ = 0;
  uint64_t size_ = wire::kSmallestSendWindow;
  Duration round_trip_ = Duration::max();  // The shortest so far.
  std::deque<Chunk> in_flight_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_SEND_WINDOW_H_
