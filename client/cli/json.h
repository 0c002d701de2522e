// The one JSON object that a command prints with --json.
#ifndef FARCALL_CLIENT_CLI_JSON_H_
#define FARCALL_CLIENT_CLI_JSON_H_

#include <map>
#include <optional>
#include <string>

#include "farcall/workload.h"

namespace farcall::cli {

using JsonFields = std::map<std::string, RetValue>;

// Adds "format_version", and prints the object on stdout.
void PrintJson(JsonFields fields);

// What goes under the keys "error" and "build".
RetValue ErrorFields(const Error& error);
RetValue BuildFields(const std::optional<BuildInfo>& build);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_JSON_H_
