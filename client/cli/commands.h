// The commands, as plain functions. Each prints its results and gives the program's exit status,
// or throws a farcall::Error before it has printed any.
#ifndef FARCALL_CLIENT_CLI_COMMANDS_H_
#define FARCALL_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/remote.h"
#include "common/stats/match.h"

namespace farcall::cli {

enum ExitStatus {
  kExitDone = 0,
  kExitFunctionFailed = 1,
  kExitBadInput = 2,
  kExitServerFailed = 3,
  kExitSlower = 4,
  kExitCannotTell = 5,
};

inline ExitStatus ExitStatusOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kRaised:
    case ErrorKind::kCrashed:
    case ErrorKind::kTimedOut:
    case ErrorKind::kCancelled:
    case ErrorKind::kWrongResult:
    case ErrorKind::kLost:
      return kExitFunctionFailed;
    case ErrorKind::kBadArgument:
    case ErrorKind::kNotFound:
    case ErrorKind::kBadModule:
    case ErrorKind::kUnsupported:
      return kExitBadInput;
    default:
      return kExitServerFailed;
  }
}

// FUNCTION, its ARGs, and what it should return.
struct InvocationOptions {
  std::string function;
  std::vector<std::string> arguments;
  std::vector<std::string> dims;
  std::string input_specs;
  uint64_t seed = 0;
  std::vector<std::string> expected;
  stats::Tolerance tolerance;
  ModelOptions model;
};

struct CallOptions {
  ModuleOptions module;
  InvocationOptions invocation;
  std::vector<std::string> save;
  std::string output_specs;
};

struct FunctionsOptions {
  ModuleOptions module;
  std::vector<std::string> dims;
  bool nodes = false;
};

ExitStatus RunInfo(const CommonOptions& common);
ExitStatus RunFunctions(const CommonOptions& common, const FunctionsOptions& options);
ExitStatus RunCall(const CommonOptions& common, const CallOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_COMMANDS_H_
