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

// One thread's stay in the library.
struct Client::Turn {
  // Runs `body` with the GIL, and keeps the first exception for when the stay ends.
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
  Turn* outer;  // Set if a signal handler or callback is what called.
  PyThreadState* thread = nullptr;
  std::exception_ptr raised;
};

thread_local Client::Turn* Client::current_turn_ = nullptr;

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
  Turn turn{this, current_turn_};
  current_turn_ = &turn;
  turn.thread = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    body();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  TakeGil(turn.thread);
  if (has_news_) turn.Attempt([this] { Deliver(); });
  current_turn_ = turn.outer;
  if (turn.raised) std::rethrow_exception(turn.raised);
  if (failure) std::rethrow_exception(failure);
}

bool Client::Interrupted() {
  Turn* turn = current_turn_;
  if (turn == nullptr || turn->thread == nullptr) return false;
  TakeGil(std::exchange(turn->thread, nullptr));
  bool finished = false;
  turn->Attempt([&] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (turn->client->has_news_) turn->client->Deliver();
    finished = true;
  });
  turn->thread = PyEval_SaveThread();
  return !finished;
}

void Client::QueueOutput(const char* stream, std::string_view text) {
  const std::lock_guard lock(mutex_);
  has_news_ = true;
  if (news_.output_bytes >= kMaxQueuedOutput) {
    news_.dropped_bytes += text.size();
    return;
  }
  news_.output_bytes += text.size();
  if (news_.output.empty() || news_.output.back().stream != stream)
    news_.output.push_back({stream});
  news_.output.back().text += text;
}

void Client::QueueProgress(uint64_t done, uint64_t total) {
  const std::lock_guard lock(mutex_);
  has_news_ = true;
  news_.progress = {done, total};
}

void Client::Deliver() {
  if (getpid() != process_) return;  // The news is the parent's, and the mutex may be held.
  News news;
  {
    const std::lock_guard lock(mutex_);
    has_news_ = false;
    std::swap(news, news_);
  }
  if (news.dropped_bytes != 0) {
    news.output.push_back({"stderr", "\nfarcall: " + std::to_string(news.dropped_bytes) +
                                         " bytes of output were dropped\n"});
  }
  for (const auto& [stream, text] : news.output) {
    self_.attr("_on_output")(stream, nb::bytes(text.data(), text.size()));
  }
  if (news.progress) self_.attr("_on_progress")(news.progress->first, news.progress->second);
}

}  // namespace farcall::python
