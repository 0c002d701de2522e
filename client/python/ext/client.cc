// Giving up the GIL around the client library, and taking it back for signals and output.
#include "client/python/ext/client.h"

#include <unistd.h>

#include <exception>

namespace farcall::python {
namespace {

// Output that no thread comes to deliver, as after `submit`, must not fill the memory.
constexpr size_t kMaxQueuedOutput = size_t{64} << 20;

// Python before 3.14 ends a daemon thread that asks for the GIL during shutdown, by unwinding its
// stack, which would abort the process in the frames above. Sleep instead, as Python 3.14 does.
// Not inlined, because a noexcept caller need not run destructors. `body` must not throw.
[[gnu::noinline]] void EnterPython(absl::FunctionRef<void()> body) {
  struct Sleeper {
    ~Sleeper() {
      while (unwinding) pause();
    }
    bool unwinding = true;
  } sleeper;
  body();
  sleeper.unwinding = false;
}

void TakeGil(PyThreadState* thread) {
  EnterPython([thread] { PyEval_RestoreThread(thread); });
}

}  // namespace

// One thread's call into the library, during which it does not hold the GIL.
struct Client::LibraryCall {
  // Runs `body` with the GIL, and keeps the first exception for when the call ends.
  void Attempt(absl::FunctionRef<void()> body) {
    EnterPython([&] {
      try {
        body();
      } catch (const std::exception&) {
        if (!raised) raised = std::current_exception();
      }
    });
  }

  Client* client;
  LibraryCall* outer;  // Set if a signal handler or callback is what called.
  PyThreadState* thread = nullptr;
  std::exception_ptr raised;
};

thread_local Client::LibraryCall* Client::current_call_ = nullptr;

Client::~Client() {
  PyThreadState* thread = PyEval_SaveThread();
  session_.reset();
  TakeGil(thread);
}

void Client::Open(std::chrono::nanoseconds timeout,
                  absl::FunctionRef<Session(SessionOptions)> open) {
  self_ = nb::find(this);
  process_ = getpid();
  Run([&] {
    session_ = open({
        .timeout = timeout,
        .on_stdout = [this](std::string_view text) { QueueOutput("stdout", text); },
        .on_stderr = [this](std::string_view text) { QueueOutput("stderr", text); },
        .on_progress = [this](uint64_t done, uint64_t total) { QueueProgress(done, total); },
        .interrupted = &Interrupted,
    });
  });
}

void Client::Close() {
  Use([](Session& session) { session.Close(); });
  closed_ = true;
}

Session& Client::session() {
  if (session_) return *session_;
  throw Error(ErrorKind::kUnavailable, "get a session from farcall.connect or farcall.local");
}

void Client::Run(absl::FunctionRef<void()> body) {
  LibraryCall call{this, current_call_};
  current_call_ = &call;
  call.thread = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    body();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  TakeGil(call.thread);
  if (has_events_) call.Attempt([this] { Deliver(); });
  // A signal that is pending may be the failure's cause.
  call.Attempt([&] {
    if (failure && PyErr_CheckSignals() != 0) throw nb::python_error();
  });
  current_call_ = call.outer;
  if (call.raised) std::rethrow_exception(call.raised);
  if (failure) std::rethrow_exception(failure);
}

void Client::CallPython(absl::FunctionRef<void()> body) {
  LibraryCall& call = *current_call_;
  TakeGil(std::exchange(call.thread, nullptr));
  call.Attempt(body);
  call.thread = PyEval_SaveThread();
  if (call.raised) throw Error(ErrorKind::kCancelled, "a callback raised an exception");
}

bool Client::Interrupted() {
  LibraryCall* call = current_call_;
  if (call == nullptr || call->thread == nullptr) return false;
  TakeGil(std::exchange(call->thread, nullptr));
  bool finished = false;
  call->Attempt([&] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (call->client->has_events_) call->client->Deliver();
    finished = true;
  });
  call->thread = PyEval_SaveThread();
  return !finished;
}

void Client::QueueOutput(const char* stream, std::string_view text) {
  const absl::MutexLock lock(&mutex_);
  has_events_ = true;
  if (events_.output_bytes >= kMaxQueuedOutput) {
    events_.dropped_bytes += text.size();
    return;
  }
  events_.output_bytes += text.size();
  if (events_.output.empty() || events_.output.back().stream != stream)
    events_.output.push_back({stream});
  events_.output.back().text += text;
}

void Client::QueueProgress(uint64_t done, uint64_t total) {
  const absl::MutexLock lock(&mutex_);
  has_events_ = true;
  events_.progress = {done, total};
}

void Client::Deliver() {
  if (getpid() != process_) return;  // The events are the parent's, and the mutex may be held.
  Events events;
  {
    const absl::MutexLock lock(&mutex_);
    has_events_ = false;
    std::swap(events, events_);
  }
  if (events.dropped_bytes != 0) {
    events.output.push_back({"stderr", "\nfarcall: " + std::to_string(events.dropped_bytes) +
                                           " bytes of output were dropped\n"});
  }
  for (const auto& [stream, text] : events.output) {
    self_.attr("_on_output")(stream, nb::bytes(text.data(), text.size()));
  }
  if (events.progress) self_.attr("_on_progress")(events.progress->first, events.progress->second);
}

}  // namespace farcall::python
