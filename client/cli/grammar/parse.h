// The `farcall` program's command line. CLI11 is slow to compile, so only this folder includes it.
#ifndef FARCALL_CLIENT_CLI_GRAMMAR_PARSE_H_
#define FARCALL_CLIENT_CLI_GRAMMAR_PARSE_H_

#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace farcall::cli {

// Runs the command that `words` name, or prints help. It takes a program's own words out of them,
// and throws an Error for bad usage.
ExitStatus ParseAndRun(std::vector<std::string>& words);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_GRAMMAR_PARSE_H_
