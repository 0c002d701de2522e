// The writers behind FormatProfiles. docs/profiling.md describes the formats. Any thread may call
// these functions.
#ifndef FARCALL_CLIENT_PROFILE_FORMATS_H_
#define FARCALL_CLIENT_PROFILE_FORMATS_H_

#include <span>
#include <string>

#include "farcall/profile.h"

namespace farcall::profile {

std::string ToText(std::span<const ProfileResult> results);
std::string ToJson(std::span<const ProfileResult> results);
std::string ToHtml(std::span<const ProfileResult> results);
std::string ToPprof(std::span<const ProfileResult> results);

// A part of the HTML page, whose styles it needs.
std::string FlameGraph(const SideProfile& profile);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_FORMATS_H_
