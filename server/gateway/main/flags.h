// farcall-server's command line.
#ifndef FARCALL_SERVER_GATEWAY_MAIN_FLAGS_H_
#define FARCALL_SERVER_GATEWAY_MAIN_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "common/value/status.h"
#include "common/wire/limits.h"
#include "server/gateway/base/config.h"
#include "server/gateway/main/pool_membership.h"

namespace farcall::server {

inline constexpr int kBadUsage = 2;

struct Flags {
  Config config;
  PoolFlags pool;
  std::string listen = Cat("127.0.0.1:", wire::kDefaultPort);
  std::string credentials;
  std::vector<std::string> allowed_users;
  bool insecure = false;
  std::string metrics;
  // Kubernetes kills a pod 30 seconds after SIGTERM.
  Duration drain = std::chrono::seconds(25);
  bool probe = false;
  bool is_private = false;
  std::string launcher;
  std::string sandbox;  // Empty leaves it to the address.
  std::vector<std::string> modules;
  std::vector<std::string> runtime_folders;
  std::string python;
};

// Gives an exit status if the program should end, having printed the help or a mistake.
std::optional<int> ParseFlags(int argc, char** argv, Flags& flags);

// Fills in the parts of `flags.config` that come from the other flags.
absl::Status CompleteConfig(Flags& flags);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_MAIN_FLAGS_H_
