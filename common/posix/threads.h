// Starting a thread without an exception, and waiting on an absl::Mutex by the steady clock.
#ifndef FARCALL_COMMON_POSIX_THREADS_H_
#define FARCALL_COMMON_POSIX_THREADS_H_

#include <chrono>
#include <condition_variable>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "common/value/status.h"

namespace farcall {

// Runs `body` on a new thread. It fails with kOverQuota if the system has no thread to give.
template <typename Body>
absl::StatusOr<std::thread> StartThread(Body body) {
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& error) {
    return Failure(ErrorKind::kOverQuota, "cannot start a thread: ", error.code().message());
  }
}

// A condition variable for an absl::Mutex. It is thread-safe, and a wait may end for no reason.
//
// absl::CondVar measures its timeouts by the calendar, which jumps by days when a board with no
// battery first reaches a time server. This one uses the steady clock.
class ConditionVariable {
 public:
  void Wait(absl::Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    Lockable lockable = {mutex};
    variable_.wait(lockable);
  }

  // Returns false once `deadline` has passed.
  bool WaitUntil(absl::Mutex& mutex, std::chrono::steady_clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    Lockable lockable = {mutex};
    return variable_.wait_until(lockable, deadline) == std::cv_status::no_timeout;
  }

  void NotifyAll() { variable_.notify_all(); }

 private:
  struct Lockable {
    void lock() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Lock(); }
    void unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Unlock(); }

    absl::Mutex& mutex;
  };

  std::condition_variable_any variable_;
};

}  // namespace farcall

#endif  // FARCALL_COMMON_POSIX_THREADS_H_
