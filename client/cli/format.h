// Values as text for people, and as JSON for programs. Every tensor must be local and contiguous.
#ifndef FARCALL_CLIENT_CLI_FORMAT_H_
#define FARCALL_CLIENT_CLI_FORMAT_H_

#include <map>
#include <string>

#include "farcall/module.h"

namespace farcall::cli {

// The value's spelling as an ARG, where it has one. Of a large tensor, only the ends are shown.
std::string FormatValue(ArgValue value);

// One line of JSON. Lists and maps are arrays and objects, so this serves for a whole document.
std::string FormatJson(ArgValue value);

// The keys of the one object that a command prints with --json.
using JsonFields = std::map<std::string, RetValue>;

// Adds "format_version", and prints the object on stdout.
void PrintJson(JsonFields fields);

// What goes under the key "error".
RetValue ErrorFields(const Error& error);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_FORMAT_H_
