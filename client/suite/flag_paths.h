// Finds the files and folders that a compiler's flags name. Any thread may call it.
#ifndef FARCALL_CLIENT_SUITE_FLAG_PATHS_H_
#define FARCALL_CLIENT_SUITE_FLAG_PATHS_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace farcall::suite {

enum class PathUse { kIncluded, kLinked };

// `flags`, with each path replaced by what `map` gives for it. It knows -I, -L, -include and their
// like, @FILE, and a word that is no flag. Such a word may also be another flag's value, so `map`
// must leave alone what does not exist.
std::vector<std::string> MapFlagPaths(
    std::vector<std::string> flags,
    const std::function<std::filesystem::path(const std::filesystem::path&, PathUse)>& map);

}  // namespace farcall::suite

#endif  // FARCALL_CLIENT_SUITE_FLAG_PATHS_H_
