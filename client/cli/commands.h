// The commands, as plain functions. Each prints its results and gives the program's exit status,
// or throws a farcall::Error before it has printed any.
#ifndef FARCALL_CLIENT_CLI_COMMANDS_H_
#define FARCALL_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/options.h"
#include "common/value/status.h"

namespace farcall::cli {

// `farcall run` gives its program's status, which may be any.
enum ExitStatus : int {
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

struct CallOptions {
  WorkloadOptions job;
  std::vector<std::string> save;
};

struct FunctionsOptions {
  ModuleSpec module;
  DescribeOptions describe;
};

ExitStatus RunInfo(const CommonOptions& common);
ExitStatus RunFunctions(const CommonOptions& common, const FunctionsOptions& options);
ExitStatus RunCall(const CommonOptions& common, const CallOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_COMMANDS_H_
