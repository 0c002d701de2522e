// Finds the loops that take the time, and lays their instructions beside their source lines.
#ifndef FARCALL_CLIENT_PROFILE_HOT_CODE_H_
#define FARCALL_CLIENT_PROFILE_HOT_CODE_H_

#include <string>
#include <vector>

#include "client/profile/symbolizer.h"

namespace farcall::profile {

// `sent` must have been checked, and `all_ns` is the time of all its stacks. It fails if the code
// cannot be disassembled. The result has no remarks yet.
absl::StatusOr<std::vector<HotCode>> FindHotCode(const v1::CodeProfile& sent, double all_ns,
                                                 const std::string& triple,
                                                 const Symbolizers& symbolizers);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_HOT_CODE_H_
