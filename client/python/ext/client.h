// A session as Python uses it: without the GIL, open to Ctrl-C, and printing to sys.stdout.
//
// The library's callbacks may come on threads that must not wait for the GIL, so they only queue
// what they are told. A Python thread that is using the session delivers it, about ten times a
// second and when it has finished. Output so lands in the notebook cell that caused it.
#ifndef FARCALL_CLIENT_PYTHON_EXT_CLIENT_H_
#define FARCALL_CLIENT_PYTHON_EXT_CLIENT_H_

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "farcall/session.h"

namespace farcall::python {

namespace nb = nanobind;

// It is the C++ half of a farcall.Session, which owns it. Any thread may call it, with the GIL.
class Client {
 public:
  Client() = default;
  ~Client();

  void Open(std::chrono::nanoseconds timeout, absl::FunctionRef<Session(SessionOptions)> open);
  void Close();
  bool closed() const { return closed_; }

  // The Python object that this is part of.
  nb::handle self() const { return self_; }

  // Runs `body(session)` without the GIL. If a signal handler raises meanwhile, the session's
  // unfinished operations are cancelled, and the handler's exception is thrown.
  template <typename Body, typename R = std::invoke_result_t<Body, Session&>>
  R Use(Body&& body) {
    if constexpr (std::is_void_v<R>) {
      Run([&] { body(session()); });
    } else {
      R result;
      Run([&] { result = body(session()); });
      return result;
    }
  }

  // For a callback of the library that runs on the thread that is in Use: runs `body` with the GIL.
  // If that raises, this throws so that the library stops, and Use throws Python's exception.
  static void CallPython(absl::FunctionRef<void()> body);

 private:
  struct LibraryCall;

  struct Output {
    const char* stream;  // Its name in `sys`.
    std::string text;
  };

  // What the callbacks have been told.
  struct Events {
    std::vector<Output> output;
    size_t output_bytes = 0;
    uint64_t dropped_bytes = 0;
    std::optional<std::pair<uint64_t, uint64_t>> progress;
  };

  Session& session();
  void Run(absl::FunctionRef<void()> body);
  void Deliver();

  // The library's callbacks, which run without the GIL.
  void QueueOutput(const char* stream, std::string_view text);
  void QueueProgress(uint64_t done, uint64_t total);
  static bool Interrupted();

  static thread_local LibraryCall* current_call_;

  nb::handle self_;
  pid_t process_ = 0;
  bool closed_ = false;
  std::atomic<bool> has_events_ = false;
  absl::Mutex mutex_;
  Events events_ ABSL_GUARDED_BY(mutex_);
  std::optional<Session> session_;
};

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_CLIENT_H_
