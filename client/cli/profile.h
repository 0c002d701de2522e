// `farcall profile`. It behaves as the commands of commands.h do.
#ifndef FARCALL_CLIENT_CLI_PROFILE_H_
#define FARCALL_CLIENT_CLI_PROFILE_H_

#include "client/cli/bench.h"
#include "farcall/profile.h"

namespace farcall::cli {

struct ProfilingOptions {
  // The flags that it shares with `bench` and `compare`. A second module comes as its FUNCTION.
  TimingOptions timing;
  ProfileOptions profile;  // But for its `bench`.
  std::optional<ProfileFormat> format;
  std::string html;
  std::string pprof;
};

ExitStatus RunProfile(const CommonOptions& common, const ProfilingOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_PROFILE_H_
