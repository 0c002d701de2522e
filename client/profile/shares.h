// Adds a profile's stacks up by function and by line. Any thread may call these functions.
#ifndef FARCALL_CLIENT_PROFILE_SHARES_H_
#define FARCALL_CLIENT_PROFILE_SHARES_H_

#include <vector>

#include "farcall/profile.h"

namespace farcall::profile {

// The CPU time of all stacks, or 1 if there are none, so that it can be divided by.
double SampledNs(const SideProfile& profile);

// Fills in `functions`, `lines` and `sources` from `stacks` and `locations`.
void AddShares(SideProfile& profile);

// The text of one line of `profile.sources`, without its indentation. Empty if it is not there.
std::string SourceLine(const SideProfile& profile, const std::string& file, int line);

// What differs between the two sides of `result`.
std::vector<ProfileChange> FindChanges(const ProfileResult& result);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_SHARES_H_
