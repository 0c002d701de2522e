#include "server/gateway/base/log.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <climits>

#include <nlohmann/json.hpp>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

constexpr size_t kLongestField = 512;
constexpr int kSparingLinesPerSecond = 20;

// How long a line waits for a reader of stderr that has stopped reading. Later lines do not wait.
constexpr int kLogPatienceMs = 1000;

std::atomic<bool> log_started = false;
std::atomic<uint64_t> lines_skipped = 0;

ABSL_CONST_INIT absl::Mutex writing_mutex(absl::kConstInit);
bool is_stalled ABSL_GUARDED_BY(writing_mutex) = false;
// The rest of a line. It is never destroyed, because gRPC's threads may outlive main.
std::string& unwritten = *new std::string;

ABSL_CONST_INIT absl::Mutex sparing_mutex(absl::kConstInit);
int64_t sparing_second ABSL_GUARDED_BY(sparing_mutex) = 0;
int sparing_lines ABSL_GUARDED_BY(sparing_mutex) = 0;

// Returns whether all of `unwritten` has gone. A pipe that is writable takes PIPE_BUF at once.
bool Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_mutex) {
  while (!unwritten.empty()) {
    pollfd output = {STDERR_FILENO, POLLOUT};
    is_stalled = poll(&output, 1, is_stalled ? 0 : kLogPatienceMs) == 0;
    if (is_stalled) return false;
    WriteAll(STDERR_FILENO, std::string_view{unwritten}.substr(0, PIPE_BUF)).IgnoreError();
    unwritten.erase(0, PIPE_BUF);
  }
  return true;
}

}  // namespace

void StartLog() { log_started = true; }

void Log(Level level, std::string_view event, const LogFields& fields) {
  if (!log_started) return;
  constexpr const char* kLevels[] = {"info", "warning", "error"};
  nlohmann::ordered_json line = {
      {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())},
      {"level", kLevels[static_cast<int>(level)]},
      {"event", event}};
  for (const auto& field : fields) {
    if (const auto* text = std::get_if<std::string>(&field.second)) {
      if (!text->empty()) line[field.first] = text->substr(0, kLongestField);
    } else {
      std::visit([&](const auto& value) { line[field.first] = value; }, field.second);
    }
  }
  const absl::MutexLock lock(&writing_mutex);
  if (!Flush()) {
    ++lines_skipped;
    return;
  }
  if (const uint64_t skipped = lines_skipped.exchange(0)) line["lines_skipped"] = skipped;
  // ASCII alone, so that a client's text can neither end the line nor steer a terminal.
  unwritten =
      line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + "\n";
  Flush();
}

void LogSparingly(Level level, std::string_view event, const LogFields& fields) {
  {
    const absl::MutexLock lock(&sparing_mutex);
    const int64_t now = absl::ToUnixSeconds(absl::Now());
    if (std::exchange(sparing_second, now) != now) sparing_lines = 0;
    if (++sparing_lines > kSparingLinesPerSecond) {
      ++lines_skipped;
      return;
    }
  }
  Log(level, event, fields);
}

}  // namespace farcall::server
