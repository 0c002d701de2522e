#include "server/gateway/session/content_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "common/wire/limits.h"
#include "common/wire/sha256.h"
#include "server/gateway/base/config.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// To see what other servers have added, scan again after storing this share of the limit.
constexpr uint64_t kScanShare = 32;
// The cache leaves this share of its disk free, up to the second number, for what code writes.
constexpr uint64_t kFreeShare = 10;
constexpr uint64_t kMostKeptFree = 1 << 30;

// A file takes whole blocks, however small it is.
uint64_t OnDisk(uint64_t size) {
  constexpr uint64_t kBlock = 4096;
  return (size / kBlock + 1) * kBlock;
}

bool HasDigest(const fs::path& path, std::string_view digest) {
  const absl::StatusOr<InputFile> file = InputFile::Open(path, O_NOFOLLOW);
  Sha256 hash;
  const auto add = [&](std::string_view piece) { return hash.Add(piece), absl::OkStatus(); };
  return file.ok() && ForEachPiece(*file, add).ok() && hash.Finish() == digest;
}

}  // namespace

absl::Status ForEachPiece(const InputFile& file,
                          absl::FunctionRef<absl::Status(std::string_view)> use) {
  std::string piece;
  for (uint64_t done = 0; done < file.size; done += piece.size()) {
    piece.resize(std::min<uint64_t>(wire::kChunkSize, file.size - done));
    FARCALL_RETURN_IF_ERROR(file.Read(done, piece));
    FARCALL_RETURN_IF_ERROR(use(piece));
  }
  return absl::OkStatus();
}

ContentCache::ContentCache(const fs::path& folder, uint64_t limit)
    : root_(folder / kContentFolder), limit_(limit) {}

fs::path ContentCache::EntryOf(const std::string& owner, std::string_view digest) const {
  return root_ / owner / absl::BytesToHexString(std::string(digest));
}

bool ContentCache::Fetch(const std::string& owner, std::string_view digest, const fs::path& path) {
  const fs::path entry = EntryOf(owner, digest);
  if (link(entry.c_str(), path.c_str()) != 0) return false;
  if (HasDigest(path, digest)) {
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return true;
  }
  unlink(path.c_str());
  unlink(entry.c_str());
  return false;
}

void ContentCache::Store(const std::string& owner, std::string_view digest, const fs::path& path,
                         uint64_t size) {
  const fs::path entry = EntryOf(owner, digest);
  if (OnDisk(size) > limit_ || !MakeFolders(entry.parent_path()).ok()) return;
  const absl::MutexLock lock(&mutex_);
  if (unlink(entry.c_str()) == 0) size_ -= std::min(size_, OnDisk(size));
  stored_since_scan_ += OnDisk(size);
  if (!scanned_ || size_ + OnDisk(size) > limit_ || stored_since_scan_ > limit_ / kScanShare) {
    MakeRoom(size);
  }
  if (link(path.c_str(), entry.c_str()) == 0) size_ += OnDisk(size);
}

uint64_t ContentCache::size() {
  const absl::MutexLock lock(&mutex_);
  if (!scanned_) MakeRoom(0);
  return size_;
}

std::vector<ContentCache::Entry> ContentCache::Scan() {
  std::vector<Entry> entries;
  size_ = stored_since_scan_ = 0;
  scanned_ = true;
  std::error_code error;
  for (fs::recursive_directory_iterator next(root_, error), end; next != end;
       next.increment(error)) {
    struct stat about = {};
    if (lstat(next->path().c_str(), &about) != 0 || !S_ISREG(about.st_mode)) continue;
    entries.push_back({{about.st_mtim.tv_sec, about.st_mtim.tv_nsec},
                       OnDisk(about.st_size),
                       about.st_nlink > 1,
                       *next});
    size_ += OnDisk(about.st_size);
  }
  std::ranges::sort(entries, {}, &Entry::last_used);
  return entries;
}

void ContentCache::MakeRoom(uint64_t size) {
  const std::vector<Entry> entries = Scan();
  if (size_ + OnDisk(size) <= limit_) return;
  // Make some room to spare, or a full cache would be scanned for every store.
  for (const Entry& entry : entries) {
    if (size_ + OnDisk(size) <= limit_ - limit_ / kScanShare) break;
    unlink(entry.path.c_str());
    size_ -= entry.bytes;
  }
}

void ContentCache::FreeDiskFor(uint64_t size) {
  std::error_code error;
  const fs::space_info disk = fs::space(root_, error);
  if (error || size > disk.capacity) return;
  const uint64_t wanted = size + std::min<uint64_t>(disk.capacity / kFreeShare, kMostKeptFree);
  if (disk.available >= wanted) return;
  const absl::MutexLock lock(&mutex_);
  std::vector<Entry> entries = Scan();
  std::erase_if(entries, [](const Entry& entry) { return entry.in_use; });
  uint64_t reachable = disk.available;
  for (const Entry& entry : entries) reachable += entry.bytes;
  if (reachable < size) return;
  uint64_t available = disk.available;
  for (const Entry& entry : entries) {
    if (available >= wanted) break;
    unlink(entry.path.c_str());
    size_ -= entry.bytes;
    available += entry.bytes;
  }
}

}  // namespace farcall::server
