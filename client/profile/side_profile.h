// Makes one side's profile from what its server sent.
#ifndef FARCALL_CLIENT_PROFILE_SIDE_PROFILE_H_
#define FARCALL_CLIENT_PROFILE_SIDE_PROFILE_H_

#include <string>

#include "client/profile/symbolizer.h"

namespace farcall::profile {

// All but the roofline and the remarks. `times` is the side's benchmark. User code can write to the
// process that made `sent`, so nothing in it is trusted, and damage is thrown as kInternal.
SideProfile ReadSideProfile(const v1::Profile& sent, const BenchResult& times,
                            const std::string& triple, const LibrarySearch& search);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_SIDE_PROFILE_H_
