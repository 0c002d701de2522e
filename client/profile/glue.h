// Leaves out the frames of Farcall's headers that lead to a packed function. Any thread may call
// it.
#ifndef FARCALL_CLIENT_PROFILE_GLUE_H_
#define FARCALL_CLIENT_PROFILE_GLUE_H_

#include "farcall/profile.h"

namespace farcall::profile {

// Each stack then begins in the user's code. One that has none becomes "[farcall]". It may add to
// `locations`.
void DropGlue(SideProfile& profile);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_GLUE_H_
