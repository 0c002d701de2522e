// Gives each side of a comparison, and the reference, what its own flags say.
#ifndef FARCALL_CLIENT_CLI_OWN_CALLS_H_
#define FARCALL_CLIENT_CLI_OWN_CALLS_H_

#include <span>

#include "client/cli/options.h"

namespace farcall::cli {

// The reference has the workload's set-up, unless it has a set-up or a signature of its own.
void ApplyToReference(const SideOptions& own, Implementation& reference);

// `a` comes with the flags that are for all sides. B is the first of `others`.
void ApplyToSides(const SideOptions& own_a, const SideOptions& own_b, Workload& a,
                  std::span<Implementation> others);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_OWN_CALLS_H_
