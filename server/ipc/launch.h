// What a gateway tells a worker on its command line.
#ifndef FARCALL_SERVER_IPC_LAUNCH_H_
#define FARCALL_SERVER_IPC_LAUNCH_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace farcall::ipc {

enum class SandboxMode { kOff, kAuto, kSeccomp, kRequired };

// Only the worker that runs whole programs wants them.
enum class Namespaces { kNone, kWanted, kEntered };

// The tiers, as v1::ServerInfo spells them.
inline constexpr const char* kFullTier = "full";
inline constexpr const char* kSeccompTier = "seccomp";
inline constexpr const char* kNoTier = "off";

struct Launch {
  static std::optional<Launch> FromWords(std::span<char* const> words);
  std::vector<std::string> ToWords() const;

  std::filesystem::path folder;  // The working directory.
  std::filesystem::path cgroup;  // The one to join, if any.
  int64_t poll_ns = 0;
  uint64_t max_file_size = 0;
  SandboxMode sandbox = SandboxMode::kOff;
  bool accelerators = true;
  Namespaces namespaces = Namespaces::kNone;
  // If not 0, Linux has not randomised the worker's addresses, and this number decides them.
  uint64_t layout = 0;
  // Besides the system's own files and `folder`.
  std::vector<std::filesystem::path> readable;
  std::vector<std::filesystem::path> writable;
};

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_LAUNCH_H_
