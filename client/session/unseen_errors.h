// The errors of operations that nobody waited for, and that nobody can ask about any more.
//
// A copy to the device has no result to wait for, and a program may drop a Future unread. If such
// an operation fails, its error is kept here until a later wait throws it. What is left when the
// session closes is printed on stderr.
#ifndef FARCALL_CLIENT_SESSION_UNSEEN_ERRORS_H_
#define FARCALL_CLIENT_SESSION_UNSEEN_ERRORS_H_

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "common/posix/threads.h"
#include "common/value/status.h"

namespace farcall::client {

// Which operation an error belongs to, and so which wait should throw it.
struct Origin {
  uint64_t id = 0;         // Zero for an exception from one of the program's callbacks.
  std::thread::id thread;  // The one that made the operation. With none, any thread will do.
  uint64_t tensor = 0;     // The handle that the operation copies to or from, if it does.
  // False if the operation only makes a value. Nothing has used that, so nothing else is wrong.
  bool has_effects = true;
};

// A Connection and its failed PendingReplies share one. Any thread may call it.
class UnseenErrors {
 public:
  // The errors that a wait throws, besides its own.
  enum class Scope {
    kNone,
    kRelated,  // Those that may have changed its result: of its thread, or of its tensor.
    kAll,
  };

  void Add(const absl::Status& error, const Origin& origin);

  // Removes the errors from before `waited` that are in `scope`, and gives them as one.
  absl::Status Take(const Origin& waited, Scope scope);

  // Notes that the program has been given `error` when `last_id` was the newest operation. Those
  // up to there that inherit it do not report it again.
  void NoteSeen(const absl::Status& error, uint64_t last_id);

  // Prints what is left. An error that is added later is printed at once.
  void Close();

 private:
  struct Entry {
    absl::Status error;
    Origin origin;
    uint64_t others = 0;  // Later errors of its thread, for which there was no room.
  };

  const pid_t process_ = getpid();
  std::atomic<bool> empty_ = true;  // So that a wait in a healthy session takes no lock.
  PlainMutex mutex_;
  std::vector<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<absl::Status, uint64_t>> seen_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_UNSEEN_ERRORS_H_
