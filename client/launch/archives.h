// The archives of ./dev package, each of which holds the server for one architecture.
// Any thread may call these functions.
#ifndef FARCALL_CLIENT_LAUNCH_ARCHIVES_H_
#define FARCALL_CLIENT_LAUNCH_ARCHIVES_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "common/value/status.h"

namespace farcall::client {

// For a script on a device: three words that describe it, such as "Linux aarch64 64". The last is
// the width of its programs, since many boards run 32-bit programs on a 64-bit kernel. It is taken
// from the ELF header of the shell, because BusyBox has no getconf.
inline constexpr char kDescribeDevice[] =
    R"($(uname -sm) $(($(od -An -j4 -N1 -tu1 /bin/sh 2>/dev/null || echo 2) * 32)))";

// The architecture of a device that has given those words, as an archive's name has it.
absl::StatusOr<std::string> ArchitectureOfDevice(std::string_view description);

// With this client's version: "farcall-0.1.0-linux-aarch64"
std::string ReleaseName(std::string_view architecture);

// The archive in `folder`. If that is empty, the folder is $FARCALL_ARCHIVES, or else the one that
// the wheel carries, or else dist/ of the checkout that this client was built in.
absl::StatusOr<std::filesystem::path> FindArchive(std::string_view architecture,
                                                  std::filesystem::path folder = {});

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_LAUNCH_ARCHIVES_H_
