// `farcall deploy`: installs or upgrades a server on a device, through ssh, and starts it.
#ifndef FARCALL_CLIENT_CLI_DEPLOY_DEPLOY_H_
#define FARCALL_CLIENT_CLI_DEPLOY_DEPLOY_H_

#include <optional>
#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace farcall::cli {

struct DeployOptions {
  std::string destination;
  std::string from;
  std::vector<std::string> runtimes;
  std::string keys;
  // The device keeps these, and its earlier values stand where none is given.
  std::optional<std::string> listen;
  std::optional<std::string> sandbox;
  std::optional<std::string> server_flags;
  std::optional<bool> service;  // Whether the server starts again after a crash, and at boot.
};

ExitStatus RunDeploy(const DeployOptions& options);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_DEPLOY_DEPLOY_H_
