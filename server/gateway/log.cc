#include "server/gateway/log.h"

#include <unistd.h>

#include <atomic>
#include <mutex>

#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/posix/file.h"

namespace farcall::server {
namespace {

constexpr size_t kLongestField = 512;
constexpr int kSparingLinesPerSecond = 20;

std::atomic<bool> log_started = false;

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
  // ASCII alone, so that a client's text can neither end the line nor steer a terminal.
  const std::string text =
      line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + "\n";
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  WriteAll(STDERR_FILENO, text).IgnoreError();
}

void LogSparingly(Level level, std::string_view event, LogFields fields) {
  static std::mutex mutex;
  static int64_t second = 0;
  static int lines = 0;
  static uint64_t skipped = 0;
  {
    const std::lock_guard lock(mutex);
    const int64_t now = absl::ToUnixSeconds(absl::Now());
    if (std::exchange(second, now) != now) lines = 0;
    if (++lines > kSparingLinesPerSecond) {
      ++skipped;
      return;
    }
    if (skipped > 0) fields.emplace_back("lines_skipped", std::exchange(skipped, 0));
  }
  Log(level, event, fields);
}

}  // namespace farcall::server
