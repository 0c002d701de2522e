// The CLI's use of pools. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_CLI_POOL_H_
#define FARCALL_CLIENT_CLI_POOL_H_

#include <vector>

#include "client/cli/commands.h"

namespace farcall::cli {

// While it waits for a device, it shows why.
PoolRequest RequestOf(const PoolChoice& choice);
Session AcquireSession(const PoolChoice& choice, const SessionOptions& options);

// For --all: the address of each device that matches. There is at least one.
std::vector<std::string> MatchingDevices(const PoolChoice& choice);
// `common`, narrowed to one of those.
CommonOptions OnDevice(CommonOptions common, const std::string& address);

// `farcall pool`
ExitStatus RunPool(const PoolChoice& choice, bool json);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_POOL_H_
