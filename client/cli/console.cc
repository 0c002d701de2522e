#include "client/cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "client/results/text.h"
#include "common/posix/file.h"

namespace farcall::cli {
namespace {

using Clock = std::chrono::steady_clock;

// A bar that came and went sooner than this would only flicker.
constexpr std::chrono::milliseconds kFirstDraw(200);
constexpr std::chrono::milliseconds kRedraw(100);
constexpr size_t kTransferBarWidth = 20;

std::atomic<int> caught_signal = 0;

// Nothing can be done about a failure to write a message.
void WriteError(std::string_view text) { WriteAll(STDERR_FILENO, text).IgnoreError(); }

struct Screen {
  void EraseStatus() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    if (std::exchange(has_status, false)) WriteError("\r\033[K");
  }

  void Write(std::string_view text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    EraseStatus();
    WriteError(text);
    if (!text.empty()) mid_line = text.back() != '\n';
  }

  void DrawStatus(std::string_view text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    const char* terminal = std::getenv("TERM");
    if (isatty(STDERR_FILENO) == 0 || terminal == nullptr || std::string_view(terminal) == "dumb") {
      return;
    }
    if (text.empty()) return EraseStatus();
    if (mid_line) Write("\n");
    // A line that wraps could not be erased.
    winsize size = {};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
      text = text.substr(0, size.ws_col - 1);
    }
    WriteError(Cat("\r", text, "\033[K"));
    has_status = true;
  }

  absl::Mutex mutex{absl::kConstInit};
  bool has_status ABSL_GUARDED_BY(mutex) = false;
  bool mid_line ABSL_GUARDED_BY(mutex) = false;
  std::optional<Clock::time_point> transfer_start ABSL_GUARDED_BY(mutex);
  Clock::time_point next_draw ABSL_GUARDED_BY(mutex);
} screen;

}  // namespace

void PrintResult(std::string_view text) {
  const absl::MutexLock lock(&screen.mutex);
  screen.EraseStatus();
  const absl::Status status = WriteAll(STDOUT_FILENO, text);
  if (!status.ok()) throw Error(ErrorKind::kBadArgument, Cat("stdout: ", status.message()));
}

void PrintMessage(std::string_view text) {
  const absl::MutexLock lock(&screen.mutex);
  screen.Write(text);
}

void PrintNote(std::string_view text) {
  const absl::MutexLock lock(&screen.mutex);
  screen.Write(
      Cat(screen.mid_line ? "\n" : "", "farcall: ", text, text.ends_with('\n') ? "" : "\n"));
}

void ShowStatus(std::string_view text) {
  const absl::MutexLock lock(&screen.mutex);
  screen.DrawStatus(text);
}

void ShowTransfer(uint64_t done, uint64_t total) {
  const absl::MutexLock lock(&screen.mutex);
  const Clock::time_point now = Clock::now();
  if (done >= total) {
    screen.transfer_start.reset();
    screen.EraseStatus();
  } else if (!screen.transfer_start) {
    screen.transfer_start = now;
    screen.next_draw = now + kFirstDraw;
  } else if (now >= screen.next_draw) {
    screen.next_draw = now + kRedraw;
    const double seconds = std::chrono::duration<double>(now - *screen.transfer_start).count();
    std::string bar(kTransferBarWidth * done / total, '#');
    bar.resize(kTransferBarWidth, '-');
    screen.DrawStatus(Cat("transferring [", bar, "] ", results::BytesText(done), " of ",
                          results::BytesText(total), ", ",
                          results::BytesText(static_cast<uint64_t>(done / seconds)), "/s"));
  }
}

void CatchInterrupts() {
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As in a shell's background job.
    action.sa_handler = [](int caught) { caught_signal = caught; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
  // A write past `ulimit -f` then fails like any other. A child would inherit SIG_IGN.
  std::signal(SIGXFSZ, [](int) {});
}

bool Interrupted() { return caught_signal != 0; }

void RaiseInterrupt() {
  if (Interrupted()) std::raise(caught_signal);
}

}  // namespace farcall::cli
