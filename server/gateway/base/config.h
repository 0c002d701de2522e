// What the server's owner chooses. flags.cc has the flag for each.
#ifndef FARCALL_SERVER_GATEWAY_BASE_CONFIG_H_
#define FARCALL_SERVER_GATEWAY_BASE_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "common/wire/limits.h"
#include "common/wire/polling.h"
#include "server/ipc/launch.h"

namespace farcall::server {

// In the cache's folder.
inline constexpr char kContentFolder[] = "content-v1";
inline constexpr char kSessionsFolder[] = "sessions";

// The Gateway owns it, and it does not change while the server runs.
struct Config {
  std::filesystem::path cache_folder;
  // The launcher's words, if any, and then farcall-worker.
  std::vector<std::string> worker_command;
  std::map<std::string, std::filesystem::path> modules;
  // Libraries on the device, or folders of them, that clients may load. Links are resolved.
  std::vector<std::filesystem::path> allowed_libraries;

  ipc::SandboxMode sandbox = ipc::SandboxMode::kAuto;
  // What the owner grants to workers.
  std::vector<std::filesystem::path> readable;
  std::vector<std::filesystem::path> writable;
  std::vector<std::string> worker_variables;  // NAME or NAME=VALUE.
  bool no_accelerators = false;

  uint64_t max_memory = 0;                  // For the tensors of all sessions.
  uint64_t max_worker_memory = 0;           // For all else that one worker and its children hold.
  uint64_t max_total_memory = UINT64_MAX;   // For all tensors and all workers together.
  uint64_t max_device_memory = UINT64_MAX;  // For the tensors on each accelerator.
  uint64_t max_processes = 4096;            // Of one worker. Threads count.
  uint64_t max_output = uint64_t{1} << 30;  // Of one call.
  uint64_t max_in_flight = wire::kDefaultWindow;  // Of one session.
  uint64_t max_total_in_flight = 1 << 30;         // Of all connections.
  int max_nesting = wire::kMaxValueDepth;
  Duration max_call_time = std::chrono::hours(24);
  Duration max_idle_time = std::chrono::hours(24);
  uint64_t max_cache = uint64_t{4} << 30;
  uint64_t max_disk = uint64_t{16} << 30;  // For the files of one session.
  uint64_t max_handles = 1'000'000;        // Of one session.
  int max_sessions = 256;

  Duration poll = wire::kDefaultPoll;
  Duration keepalive = wire::kDefaultKeepalive;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BASE_CONFIG_H_
