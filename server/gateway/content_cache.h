// Modules and files that clients have sent, by SHA-256.
//
// On disk (format 1) an entry is FOLDER/content-v1/OWNER/HEX, and holds the content and nothing
// else. Its modification time is that of its last use. Several servers may share one folder.
// OWNER is a Caller's credential: knowing a hash must not be enough to get another's content.
#ifndef FARCALL_SERVER_GATEWAY_CONTENT_CACHE_H_
#define FARCALL_SERVER_GATEWAY_CONTENT_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/posix/file.h"

namespace farcall::server {

// Entries come and go as hard links, so each appears whole or not at all, and evicting one takes
// nothing from a session that uses it. It is thread-safe.
class ContentCache {
 public:
  ContentCache(const std::filesystem::path& folder, uint64_t limit);

  // Links the entry at `path`, having checked its hash. A damaged entry is removed, and is a miss.
  bool Fetch(const std::string& owner, std::string_view digest, const std::filesystem::path& path);

  // Adds the file at `path`, which must not change, evicting what was used longest ago. A file that
  // cannot be cached is simply not.
  void Store(const std::string& owner, std::string_view digest, const std::filesystem::path& path,
             uint64_t size);

  // In bytes, as far as this server knows.
  uint64_t size();

 private:
  std::filesystem::path EntryOf(const std::string& owner, std::string_view digest) const;
  void MakeRoom(uint64_t size);

  const std::filesystem::path root_;
  const uint64_t limit_;
  std::mutex mutex_;
  // What the cache holds, as of the last scan and this server's stores since.
  uint64_t size_ = 0;
  uint64_t stored_since_scan_ = 0;
  bool scanned_ = false;
};

// Reads a file in pieces, so that a large one takes little memory.
absl::Status ForEachPiece(const InputFile& file,
                          absl::FunctionRef<absl::Status(std::string_view)> use);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_CONTENT_CACHE_H_
