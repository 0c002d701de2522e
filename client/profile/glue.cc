#include "client/profile/glue.h"

#include <algorithm>

namespace farcall::profile {
namespace {

bool IsInOurHeaders(const StackFrame& frame) {
  return frame.file.find("/include/farcall/") != std::string::npos;
}

// Our headers make their calls through std::apply and its like.
bool IsGlue(const StackFrame& frame) {
  return IsInOurHeaders(frame) || frame.file.find("/include/c++/") != std::string::npos;
}

}  // namespace

void DropGlue(SideProfile& profile) {
  std::vector<CodeLocation>& all = profile.locations;
  std::map<size_t, size_t> trimmed;  // The indexes of locations, and of their copies with no glue.
  for (SampledStack& stack : profile.stacks) {
    std::vector<size_t>& locations = stack.locations;
    if (!IsInOurHeaders(all[locations.back()].frames.back())) continue;
    while (locations.size() > 1 && std::ranges::all_of(all[locations.back()].frames, IsGlue)) {
      locations.pop_back();
    }
    const auto [copy, is_new] = trimmed.try_emplace(locations.back(), all.size());
    if (is_new) {
      CodeLocation location = all[locations.back()];
      std::vector<StackFrame>& frames = location.frames;
      while (!frames.empty() && IsGlue(frames.back())) frames.pop_back();
      if (frames.empty()) frames.push_back({"[farcall]"});
      all.push_back(std::move(location));
    }
    locations.back() = copy->second;
  }
}

}  // namespace farcall::profile
