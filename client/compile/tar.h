// Reads the .tar files that TVM exports: objects and sources, with or without gzip.
#ifndef FARCALL_CLIENT_COMPILE_TAR_H_
#define FARCALL_CLIENT_COMPILE_TAR_H_

#include <filesystem>
#include <vector>

#include "common/value/status.h"

namespace farcall::compile {

// Writes each object and source in `archive` to `folder`, and returns their paths. The archive has
// no say in where: only the last part of a member's name is used, and only regular files are made.
absl::StatusOr<std::vector<std::filesystem::path>> UnpackTar(const std::filesystem::path& archive,
                                                             const std::filesystem::path& folder);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_TAR_H_
