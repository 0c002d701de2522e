// Modules and files that clients have sent, by SHA-256.
//
// On disk (format 1) an entry is FOLDER/content-v1/OWNER/HEX, and holds the content and nothing
// else. Its modification time is that of its last use. Several servers may share one folder.
// OWNER is a Caller's credential: knowing a hash must not be enough to get another's content.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_CONTENT_CACHE_H_
#define FARCALL_SERVER_GATEWAY_SESSION_CONTENT_CACHE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "common/posix/file.h"

namespace farcall::server {

// Entries come and go as hard links, so each appears whole or not at all, and evicting one takes
// nothing from a session that uses it. The Gateway owns it, and any thread may call it.
class ContentCache {
 public:
  ContentCache(const std::filesystem::path& folder, uint64_t limit);

  // Links the entry at `path`, having checked its hash. A damaged entry is removed, and is a miss.
  bool Fetch(const std::string& owner, std::string_view digest, const std::filesystem::path& path);

  // Adds the file at `path`, which must not change, evicting what was used longest ago. If the file
  // cannot be cached, nothing happens.
  void Store(const std::string& owner, std::string_view digest, const std::filesystem::path& path,
             uint64_t size);

  // Evicts entries until the disk has room for `size` more bytes and some to spare. It evicts
  // nothing if that would not be enough for `size`.
  void FreeDiskFor(uint64_t size);

  // In bytes, as far as this server knows.
  uint64_t size();

 private:
  struct Entry {
    std::pair<time_t, int64_t> last_used;
    uint64_t bytes;
    bool in_use;  // A session has a link to it, so evicting it frees no space.
    std::filesystem::path path;
  };

  std::filesystem::path EntryOf(const std::string& owner, std::string_view digest) const;
  // Measures the cache anew, and gives its entries, with the one used longest ago first.
  std::vector<Entry> Scan() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MakeRoom(uint64_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path root_;
  const uint64_t limit_;
  absl::Mutex mutex_;
  // What the cache holds, as of the last scan and this server's stores since.
  uint64_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t stored_since_scan_ ABSL_GUARDED_BY(mutex_) = 0;
  bool scanned_ ABSL_GUARDED_BY(mutex_) = false;
};

// Reads a file in pieces, so that a large one takes little memory.
absl::Status ForEachPiece(const InputFile& file,
                          absl::FunctionRef<absl::Status(std::string_view)> use);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_CONTENT_CACHE_H_
