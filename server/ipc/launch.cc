#include "server/ipc/launch.h"

#include "absl/strings/numbers.h"

namespace farcall::ipc {

std::optional<Launch> Launch::FromWords(std::span<char* const> words) {
  constexpr size_t kFixedWords = 8;
  if (words.size() < kFixedWords) return std::nullopt;
  Launch launch = {.folder = words[0], .cgroup = words[1]};
  int sandbox = 0;
  int namespaces = 0;
  if (!absl::SimpleAtoi(words[2], &launch.poll_ns) ||
      !absl::SimpleAtoi(words[3], &launch.max_file_size) || !absl::SimpleAtoi(words[4], &sandbox) ||
      !absl::SimpleAtob(words[5], &launch.accelerators) ||
      !absl::SimpleAtoi(words[6], &namespaces) || !absl::SimpleAtoi(words[7], &launch.layout)) {
    return std::nullopt;
  }
  launch.sandbox = static_cast<SandboxMode>(sandbox);
  launch.namespaces = static_cast<Namespaces>(namespaces);
  for (const std::string_view grant : words.subspan(kFixedWords)) {
    if (!grant.starts_with("r:") && !grant.starts_with("w:")) return std::nullopt;
    (grant[0] == 'r' ? launch.readable : launch.writable).emplace_back(grant.substr(2));
  }
  return launch;
}

std::vector<std::string> Launch::ToWords() const {
  std::vector<std::string> words = {folder,
                                    cgroup,
                                    std::to_string(poll_ns),
                                    std::to_string(max_file_size),
                                    std::to_string(static_cast<int>(sandbox)),
                                    accelerators ? "1" : "0",
                                    std::to_string(static_cast<int>(namespaces)),
                                    std::to_string(layout)};
  for (const std::filesystem::path& path : readable) words.push_back("r:" + path.string());
  for (const std::filesystem::path& path : writable) words.push_back("w:" + path.string());
  return words;
}

}  // namespace farcall::ipc
