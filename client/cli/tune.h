// `farcall tune`. It behaves as the commands of commands.h do.
#ifndef FARCALL_CLIENT_CLI_TUNE_H_
#define FARCALL_CLIENT_CLI_TUNE_H_

#include "client/cli/bench.h"
#include "farcall/tune.h"

namespace farcall::cli {

struct TuningOptions {
  TimingOptions timing;  // The flags that it shares with `bench`.
  TuneOptions tune;      // But for its `bench`.
};

ExitStatus RunTuning(const CommonOptions& common, const TuningOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_TUNE_H_
