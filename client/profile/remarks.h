// What the compiler's vectoriser says of a module's loops. Any thread may call these functions.
#ifndef FARCALL_CLIENT_PROFILE_REMARKS_H_
#define FARCALL_CLIENT_PROFILE_REMARKS_H_

#include <vector>

#include "farcall/profile.h"

namespace farcall::profile {

// Compiles the module once more, with the flags that make GCC or Clang talk. The object cache keeps
// what it said. A module that is not source has no remarks. Failure is thrown.
std::vector<Remark> CompileForRemarks(Session& session, const ModuleSpec& module);

// Gives each loop the remarks on its lines.
void AddRemarks(const std::vector<Remark>& remarks, std::vector<HotCode>& hot_code);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_REMARKS_H_
