// Starting a thread without an exception, a cheap mutex, and waiting by the steady clock.
#ifndef FARCALL_COMMON_POSIX_THREADS_H_
#define FARCALL_COMMON_POSIX_THREADS_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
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

// An absl::Mutex without its deadlock detection, which Debian leaves on, and which costs more than
// a pipelined call. A program can turn that off, but a library must not.
class ABSL_LOCKABLE PlainMutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE PlainLock {
 public:
  explicit PlainLock(PlainMutex* mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_->Lock();
  }
  PlainLock(const PlainLock&) = delete;
  PlainLock& operator=(const PlainLock&) = delete;
  ~PlainLock() ABSL_UNLOCK_FUNCTION() { mutex_->Unlock(); }

 private:
  PlainMutex* const mutex_;
};

// A condition variable for either mutex. It is thread-safe, and a wait may end for no reason.
//
// absl::CondVar measures its timeouts by the calendar, which jumps by days when a board with no
// battery first reaches a time server. This one uses the steady clock.
class ConditionVariable {
 public:
  template <typename Mutex>
  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    Lockable<Mutex> lockable = {mutex};
    variable_.wait(lockable);
  }

  // Returns false once `deadline` has passed.
  template <typename Mutex>
  bool WaitUntil(Mutex& mutex, std::chrono::steady_clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    Lockable<Mutex> lockable = {mutex};
    return variable_.wait_until(lockable, deadline) == std::cv_status::no_timeout;
  }

  void NotifyAll() { variable_.notify_all(); }

 private:
  template <typename Mutex>
  struct Lockable {
    void lock() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Lock(); }
    void unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Unlock(); }

    Mutex& mutex;
  };

  std::condition_variable_any variable_;
};

}  // namespace farcall

#endif  // FARCALL_COMMON_POSIX_THREADS_H_
