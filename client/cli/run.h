// `farcall run`: a whole program on the device, in place of this process.
#ifndef FARCALL_CLIENT_CLI_RUN_H_
#define FARCALL_CLIENT_CLI_RUN_H_

#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "farcall/program.h"

namespace farcall::cli {

// Adds NAME=VALUE, or NAME with this process's value if it has one.
void AddVariable(const std::string& setting, Program& program);

// Gives the program's exit status. If a signal killed it, this process dies of the same.
ExitStatus RunWholeProgram(CommonOptions common, Program program);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_RUN_H_
