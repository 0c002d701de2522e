// A session's stream: it numbers and batches operations, and matches replies to them.
//
// Some thread must drive the link for anything to be read or written. A thread that waits for a
// reply does it itself, so a plain call changes threads nowhere. A background thread takes over
// only when operations are outstanding and nobody waits. During a burst of operations it stays
// away, and the thread that makes them drives after each full batch.
#ifndef FARCALL_CLIENT_CONNECTION_H_
#define FARCALL_CLIENT_CONNECTION_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "client/link.h"
#include "client/outbox.h"
#include "common/wire/scratch.h"
#include "farcall/session.h"

namespace farcall::client {

// Takes the reply to one operation. The driving thread calls it, with no lock held.
class Outcome {
 public:
  virtual ~Outcome() = default;

  // These may be read once Connection::Wait has returned.
  const absl::Status& status() const { return status_; }
  uint64_t id() const { return id_; }

 protected:
  // The reply's data, piece by piece. After a failure the rest is dropped.
  virtual absl::Status OnData(const v1::Reply& /*reply*/, std::string_view /*piece*/) {
    return absl::OkStatus();
  }
  // A reply that is no error, after all of its data. It may be changed.
  virtual absl::Status OnReply(v1::Reply& /*reply*/) { return absl::OkStatus(); }
  virtual void OnProgress(const v1::BenchProgress& /*progress*/) {}

 private:
  friend class Connection;

  uint64_t id_ = 0;
  bool done_ = false;
  absl::Status status_;
};

// It is thread-safe. Close must be called before the last reference dies.
class Connection {
 public:
  // `server`, if any, is kept until the connection has closed.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(const wire::Address& address,
                                                          const Credentials& credentials,
                                                          SessionOptions options,
                                                          std::shared_ptr<void> server = nullptr);
  void Close();

  enum class Pace {
    kPipelined,  // It is written soon, with whatever follows.
    kWaiting,    // The caller is about to Wait, which writes it.
  };

  // Gives the operation its id and the releases that are due, and queues it. It returns when `data`
  // is no longer needed, and sooner than that only waits if the server is far behind.
  absl::Status Send(v1::Operation& operation, std::string_view data,
                    std::shared_ptr<Outcome> outcome, Pace pace);
  // Gives the outcome's status.
  absl::Status Wait(const Outcome& outcome);

  // Has the next operation release a handle. It never waits.
  void Release(uint64_t handle, uint32_t part);

  void Cancel();
  absl::StatusOr<v1::ServerInfo> AwaitInfo();

  const SessionOptions& options() const { return options_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  Connection(const wire::Address& address, const Credentials& credentials, SessionOptions options,
             std::shared_ptr<void> server);

  void Enqueue(v1::Operation& operation, std::string_view chunks, std::shared_ptr<Outcome> outcome);
  void AwaitChunks(Lock& lock, uint64_t id, uint64_t size);
  void Await(Lock& lock, absl::FunctionRef<bool()> done);
  void Await(Lock& lock, Clock::time_point& next_question, absl::FunctionRef<bool()> done);
  void CancelIfAsked(Lock& lock);
  void WriteIfPossible();
  bool Drive(Lock& lock, Duration poll, Duration sleep);
  void DriveWithoutWaiting(Lock& lock);
  void DriveInBackground();
  void End();

  // For the driving thread, without the lock.
  absl::Status Receive(Link& link);
  bool BeginReply(v1::Reply& reply);
  void TakeData(std::string_view piece);
  void EndReply();

  const SessionOptions options_;
  const Duration poll_;
  wire::Loans loans_ = 0;

  std::mutex mutex_;
  std::condition_variable progressed_;  // For waiting threads that do not drive.
  std::condition_variable needed_;      // For the background thread.
  std::shared_ptr<Link> link_;          // Null once the session has ended.
  std::shared_ptr<void> server_;
  absl::Status ending_;
  Outbox outbox_;
  std::deque<std::shared_ptr<Outcome>> unanswered_;
  std::optional<v1::Welcome> welcome_;
  uint64_t last_id_ = 0;
  uint64_t to_cancel_ = 0;
  bool writable_ = false;
  bool driving_ = false;
  bool in_burst_ = false;  // The background thread will look again soon, without being told.
  int waiters_ = 0;

  // The driving thread's own.
  wire::Scratch<v1::Response> response_;
  v1::Reply long_reply_;        // The reply whose chunks are coming.
  v1::Reply* reply_ = nullptr;  // That, or one of `response_`.
  std::vector<Outcome*> due_;   // The first of `unanswered_`, as many as `response_` is about.
  size_t answered_ = 0;         // Of those. They are marked done together, once the lock is held.
  Outcome* receiving_ = nullptr;
  uint64_t data_left_ = 0;

  // A lock of their own, because values may die while `mutex_` is held.
  std::mutex releases_mutex_;
  std::vector<std::pair<uint64_t, uint32_t>> releases_;

  std::thread background_;  // Last, because it uses the rest.
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_CONNECTION_H_
