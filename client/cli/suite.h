// `farcall suite`. It behaves as the commands of commands.h do.
#ifndef FARCALL_CLIENT_CLI_SUITE_H_
#define FARCALL_CLIENT_CLI_SUITE_H_

#include "client/cli/commands.h"
#include "farcall/suite.h"

namespace farcall::cli {

struct SuiteFlags {
  std::string file;
  SuiteOptions options;
  std::optional<SuiteFormat> format;
  std::vector<std::string> outputs;
};

ExitStatus RunSuiteFile(const CommonOptions& common, const SuiteFlags& flags);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_SUITE_H_
