// What the server's owner chooses. flags.cc has the flag for each.
#ifndef FARCALL_SERVER_GATEWAY_CONFIG_H_
#define FARCALL_SERVER_GATEWAY_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/wire/stream.h"

namespace farcall::server {

struct Config {
  std::filesystem::path cache_folder;
  // The launcher's words, if any, and then farcall-worker.
  std::vector<std::string> worker_command;
  std::map<std::string, std::filesystem::path> modules;
  // Libraries on the device, or folders of them, that clients may load. Links are resolved.
  std::vector<std::filesystem::path> allowed_libraries;

  uint64_t max_memory = 0;  // For the tensors of all sessions.
  uint64_t max_cache = uint64_t{4} << 30;
  uint64_t max_disk = uint64_t{16} << 30;  // For the uploads of one session.
  uint64_t max_handles = 1'000'000;        // Of one session.
  int max_sessions = 256;

  Duration poll = wire::kDefaultPoll;
  Duration keepalive = wire::kDefaultKeepalive;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_CONFIG_H_
