// Reads what a shared library says about itself, before any of its code runs.
#ifndef FARCALL_SERVER_LOADERS_ELF_H_
#define FARCALL_SERVER_LOADERS_ELF_H_

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "common/value/status.h"

namespace farcall::server {

struct SharedLibrary {
  std::set<std::string> functions;  // The ones that it defines and exports.
  std::set<std::string> variables;
  std::set<std::string> undefined;  // The symbols that it expects of others.
  std::set<std::string> needed;     // Other libraries.
  // Its STB_GNU_UNIQUE symbols, each with where in the file its st_info byte is.
  std::map<std::string, size_t> unique;
};

// Fails with kBadModule, in words that use `name`, if this machine could not load `file`.
absl::StatusOr<SharedLibrary> ReadSharedLibrary(std::string_view name, std::string_view file);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_ELF_H_
