// What a client has yet to write, in order: batches of operations, and the data that follows some.
#ifndef FARCALL_CLIENT_SESSION_OUTBOX_H_
#define FARCALL_CLIENT_SESSION_OUTBOX_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "client/session/send_window.h"
#include "client/transport/link.h"

namespace farcall::client {

// A Connection owns it, and calls it only under its own lock.
class Outbox {
 public:
  Outbox();

  // `chunks` is the operation's `more_data`. It is borrowed until Unwritten gives 0 for the
  // operation and the link has returned its loans.
  void Add(const v1::Operation& operation, std::string_view chunks);

  // Whether there is something to write, and the server is not too far behind for it.
  bool ready() const;
  void OnReceipt(uint64_t chunk_bytes_read) { window_.OnReceipt(chunk_bytes_read, Clock::now()); }
  // Starts one write. It must be ready.
  void WriteNext(Link& link);

  // Tells the server that the rest of these operations' chunks will not come.
  void AbandonChunks(uint64_t through_id, const absl::Status& why);
  void Clear();

  bool empty() const { return items_.empty(); }
  // Whether the first thing to write can gain nothing by waiting.
  bool has_full_batch() const { return items_.size() > 1; }
  size_t batch_bytes() const { return batch_bytes_; }
  uint64_t writes() const { return writes_; }
  // How much of an operation's chunks is left.
  size_t Unwritten(uint64_t id) const;

 private:
  // So many small operations still fit in the server's cache once they are parsed.
  static constexpr int kMostInBatch = 1024;

  // One of the two is empty.
  struct Item {
    std::string batch;  // A serialised Request.
    std::string_view chunks;
    uint64_t id = 0;     // Whose chunks they are, or were.
    int operations = 0;  // In `batch`.
  };

  std::deque<Item> items_;
  size_t batch_bytes_ = 0;
  uint64_t writes_ = 0;
  SendWindow window_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_OUTBOX_H_
