#include "client/suite/flag_paths.h"

#include <algorithm>

namespace farcall::suite {

std::vector<std::string> MapFlagPaths(
    std::vector<std::string> flags,
    const std::function<std::filesystem::path(const std::filesystem::path&, PathUse)>& map) {
  constexpr std::string_view kTakePaths[] = {
      "-I",       "-iquote", "-isystem", "-idirafter",           "-include",
      "-imacros", "@",       "-L",       "--include-directory=", "--include="};
  constexpr std::string_view kTakeNames[] = {"-D", "-U", "-l", "-x", "--param"};
  for (size_t i = 0; i < flags.size(); ++i) {
    const auto* found = std::ranges::find_if(
        kTakePaths, [&](std::string_view flag) { return flags[i].starts_with(flag); });
    if (found == std::end(kTakePaths)) {
      if (!flags[i].starts_with('-')) flags[i] = map(flags[i], PathUse::kLinked).string();
      i += std::ranges::count(kTakeNames, flags[i]);
      continue;
    }
    // The path is the rest of this word, or else the next.
    const size_t begin = flags[i] == *found ? 0 : found->size();
    if (begin == 0 && ++i == flags.size()) break;
    const PathUse use = *found == "-L" ? PathUse::kLinked : PathUse::kIncluded;
    flags[i] = flags[i].substr(0, begin) + map(flags[i].substr(begin), use).string();
  }
  return flags;
}

}  // namespace farcall::suite
