// A session's stream: it numbers and batches operations, and matches replies to them.
//
// Some thread must drive the link for anything to be read or written. A thread that waits for a
// reply does it itself, so a plain call changes threads nowhere. A background thread takes over
// only when operations are outstanding and nobody waits. During a burst of operations it stays
// away, and the thread that makes them drives after each full batch.
#ifndef FARCALL_CLIENT_SESSION_CONNECTION_H_
#define FARCALL_CLIENT_SESSION_CONNECTION_H_

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "client/session/backtraces.h"
#include "client/session/outbox.h"
#include "client/session/unseen_errors.h"
#include "client/transport/link.h"
#include "common/posix/threads.h"
#include "common/wire/scratch.h"
#include "farcall/session.h"

namespace farcall::client {

// Takes the reply to one operation. The connection shares it with whoever may wait for it, and the
// driving thread calls it with no lock held.
//
// No error is lost: a PendingReply that dies with one that nobody has seen hands it to
// UnseenErrors.
class PendingReply {
 public:
  virtual ~PendingReply();

  // These may be read once Connection::Wait has returned.
  const absl::Status& status() const { return status_; }
  uint64_t id() const { return origin_.id; }

  // Says that its error, if it has or gets one, will reach the program by another way.
  void MarkSeen() const { seen_.store(true, std::memory_order_relaxed); }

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

  Origin origin_;
  bool done_ = false;
  bool asked_ = false;  // OnReply has been given a question, which is not yet answered.
  mutable std::atomic<bool> seen_ = false;
  absl::Status status_;
  std::shared_ptr<UnseenErrors> unseen_;  // Set when it fails.
};

// A Session and all its values share one. Any thread may call it. Close must be called before the
// last reference dies.
//
// It writes each operation once, and never connects again, so no operation can run twice.
class Connection {
 public:
  using OpenLink = absl::FunctionRef<std::unique_ptr<Link>(wire::Loans& loans)>;

  // `server`, if any, is kept until the connection closes.
  static absl::StatusOr<std::shared_ptr<Connection>> Open(OpenLink open_link,
                                                          SessionOptions options,
                                                          std::shared_ptr<void> server = nullptr);
  void Close();

  enum class Pace {
    kPipelined,  // It is written soon, with whatever follows.
    kWaiting,    // The caller is about to Wait, which writes it.
    // The caller is about to AnswerQuestions. Until then, no other operation can be sent.
    kQuestioned,
  };

  // Gives the operation its id and the releases that are due, and queues it. It blocks until `data`
  // is no longer needed, and also while the server is far behind. It does not wait for the reply.
  absl::Status Send(v1::Operation& operation, std::string_view data,
                    std::shared_ptr<PendingReply> pending, Pace pace);
  // Gives the error of `pending`, or else the unseen ones of earlier operations that are in
  // `scope`.
  absl::Status Wait(const PendingReply& pending,
                    UnseenErrors::Scope scope = UnseenErrors::Scope::kRelated);

  // Until `pending` is done, calls `answer` on this thread for each question that has come for it.
  // That fills in the answer, and gives its data. It must not throw.
  void AnswerQuestions(PendingReply& pending, absl::FunctionRef<std::string(v1::Answer&)> answer);

  // Has the next operation release a handle. It never waits.
  void Release(uint64_t handle, uint32_t part);

  // Cancels every operation so far, and waits until the server has heard.
  void Cancel();
  absl::StatusOr<v1::ServerInfo> AwaitInfo();

  // Writes to where the stderr of the session's code goes.
  void PrintMessage(const std::string& text);

  const SessionOptions& options() const { return options_; }
  Backtraces& backtraces() { return backtraces_; }

 private:
  Connection(OpenLink open_link, SessionOptions options, std::shared_ptr<void> server);

  // Those that wait or drive give the lock up meanwhile.
  void Enqueue(v1::Operation& operation, std::string_view chunks,
               std::shared_ptr<PendingReply> pending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AwaitEndOfQuestions() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitChunks(uint64_t id, uint64_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Await(absl::FunctionRef<bool()> done) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Await(Clock::time_point& next_question, absl::FunctionRef<bool()> done)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CancelIfAsked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WriteIfPossible() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Drive(Duration poll, Duration sleep) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DriveWithoutWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsBusy() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckNotInCallback() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool driving() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return driver_ != std::thread::id();
  }
  void DriveInBackground();

  // Runs one of the program's callbacks. If it throws, a later wait does.
  void RunCallback(const char* name, absl::FunctionRef<void()> callback)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Print(const std::function<void(std::string_view)>& print, int fd, const std::string& text);
  void ReportProgress(uint64_t done, uint64_t total);

  // For the driving thread, without the lock.
  absl::Status Receive(Link& link) ABSL_LOCKS_EXCLUDED(mutex_);
  bool BeginReply(v1::Reply& reply);
  void TakeData(std::string_view piece);
  void EndReply();

  const SessionOptions options_;
  const Duration poll_;
  const std::shared_ptr<UnseenErrors> unseen_ = std::make_shared<UnseenErrors>();
  wire::Loans loans_ = 0;
  Backtraces backtraces_;

  PlainMutex mutex_;
  ConditionVariable progressed_;                        // For waiting threads that do not drive.
  ConditionVariable needed_;                            // For the background thread.
  std::unique_ptr<Link> link_ ABSL_GUARDED_BY(mutex_);  // Null once the session has ended.
  std::shared_ptr<void> server_ ABSL_GUARDED_BY(mutex_);
  absl::Status ending_ ABSL_GUARDED_BY(mutex_);
  Outbox outbox_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::shared_ptr<PendingReply>> unanswered_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::Welcome> welcome_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  // The last operation that the server has yet to be told to cancel, and how long it may take.
  uint64_t to_cancel_ ABSL_GUARDED_BY(mutex_) = 0;
  Duration cancel_patience_ ABSL_GUARDED_BY(mutex_){0};
  bool writable_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread::id driver_ ABSL_GUARDED_BY(mutex_);      // The thread that drives, if one does.
  std::thread::id questioned_ ABSL_GUARDED_BY(mutex_);  // The one that answers, if one does.
  // The background thread will look again soon, without being told.
  bool in_burst_ ABSL_GUARDED_BY(mutex_) = false;
  int waiters_ ABSL_GUARDED_BY(mutex_) = 0;

  // The driving thread's own.
  wire::Scratch<v1::Response> response_;
  v1::Reply long_reply_;            // The reply whose chunks are coming.
  v1::Reply* reply_ = nullptr;      // That, or one of `response_`.
  std::vector<PendingReply*> due_;  // The first of `unanswered_`, as many as `response_` is about.
  size_t answered_ = 0;  // Of those. They are marked done together, once the lock is held.
  PendingReply* receiving_ = nullptr;
  uint64_t data_left_ = 0;

  // A lock of their own, because values may die while `mutex_` is held.
  PlainMutex releases_mutex_ ABSL_ACQUIRED_AFTER(mutex_);
  std::vector<std::pair<uint64_t, uint32_t>> releases_ ABSL_GUARDED_BY(releases_mutex_);

  std::thread background_ ABSL_GUARDED_BY(mutex_);  // Last, because it uses the rest.
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_CONNECTION_H_
