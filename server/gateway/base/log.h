// The server's log: one JSON object a line, on stderr. docs/server.md lists the events.
#ifndef FARCALL_SERVER_GATEWAY_BASE_LOG_H_
#define FARCALL_SERVER_GATEWAY_BASE_LOG_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace farcall::server {

enum class Level { kInfo, kWarning, kError };

using Counts = std::map<std::string, uint64_t>;
// A field that holds an empty string is left out, and a long string is cut.
using LogFields =
    std::vector<std::pair<const char*, std::variant<std::string, uint64_t, double, Counts>>>;

// Nothing is written until this has been called. Every function here is thread-safe.
void StartLog();

// If nobody reads stderr, lines are dropped and counted, so that the log cannot hold up the server.
void Log(Level level, std::string_view event, const LogFields& fields = {});

// For what a stranger can cause at will. Past a few lines a second, they are only counted.
void LogSparingly(Level level, std::string_view event, const LogFields& fields);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BASE_LOG_H_
