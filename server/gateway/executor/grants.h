// What a worker is given of the gateway's files and variables. Any thread may call these.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_GRANTS_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_GRANTS_H_

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/gateway/base/config.h"

namespace farcall::server {

// The whole of a worker's environment, as NAME=VALUE. `further` wins over all else.
std::vector<std::string> WorkerEnvironment(const Config& config, const std::filesystem::path& home,
                                           std::span<const std::string> further);

// What every worker may read because of the owner's flags and search paths.
std::vector<std::filesystem::path> ReadablePaths(const Config& config);

// The grant, if there is one, under which workers can reach `path`.
std::optional<std::filesystem::path> GrantThatExposes(const Config& config,
                                                      const std::filesystem::path& path);

// Changes when one of the readable paths is replaced, or a device file comes or goes. A worker's
// grant is for the file that was there when it started.
std::string GrantsVersion(const Config& config);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_GRANTS_H_
