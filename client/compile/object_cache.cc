#include "client/compile/object_cache.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/escaping.h"
#include "common/posix/file.h"
#include "common/wire/sha256.h"

namespace farcall::compile {
namespace {

namespace fs = std::filesystem;

// Room for hundreds of C++ kernels with their debug information.
constexpr uint64_t kMaxCachedBytes = uint64_t{256} << 20;
// Each store lists the folder, which must stay quick when a tuner makes many tiny objects.
constexpr size_t kMaxEntries = 2000;

fs::path Folder(CacheArea area) {
  return UserCacheFolder() / (area == CacheArea::kObjects ? "objects-v1" : "cpu-flags-v1");
}

fs::path EntryOf(const std::string& key, CacheArea area) {
  return Folder(area) / absl::BytesToHexString(key);
}

// An object's entry is what the compiler printed, a NUL, and the object. The key has that layout's
// version.
std::string KeyOfObject(const std::string& key) {
  return Sha256().Add("object 2").Add(key).Finish();
}

// Also clears away, in time, the temporary files of processes that were killed.
void Trim(CacheArea area) {
  struct Entry {
    fs::file_time_type used;
    uint64_t size;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(Folder(area), error), end; file != end; file.increment(error)) {
    std::error_code gone;
    Entry entry = {file->last_write_time(gone), file->file_size(gone), file->path()};
    if (!gone) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::ranges::greater(), &Entry::used);
  uint64_t bytes = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    bytes += entries[i].size;
    if (bytes > kMaxCachedBytes || i >= kMaxEntries) fs::remove(entries[i].path, error);
  }
}

}  // namespace

std::optional<std::string> FetchEntry(const std::string& key, CacheArea area) {
  const absl::StatusOr<Mapping> entry = Mapping::OfFile(EntryOf(key, area));
  if (!entry.ok() || entry->size() < Sha256::kSize) return std::nullopt;
  const std::string_view bytes = entry->view().substr(Sha256::kSize);
  if (!entry->view().starts_with(Sha256().Add(bytes).Finish())) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(EntryOf(key, area), fs::file_time_type::clock::now(), ignored);
  return std::string(bytes);
}

void StoreEntry(const std::string& key, std::string_view bytes, CacheArea area) {
  if (bytes.size() > kMaxCachedBytes || !MakeFolders(Folder(area)).ok()) return;
  WriteFile(EntryOf(key, area), Cat(Sha256().Add(bytes).Finish(), bytes)).IgnoreError();
  Trim(area);
}

std::optional<std::string> FetchObject(const std::string& key, const fs::path& object) {
  const std::string bytes = FetchEntry(KeyOfObject(key)).value_or("");
  const size_t end = bytes.find('\0');
  if (end == std::string::npos ||
      !WriteFile(object, std::string_view{bytes}.substr(end + 1)).ok()) {
    return std::nullopt;
  }
  return bytes.substr(0, end);
}

void StoreObject(const std::string& key, const fs::path& object, std::string_view printed) {
  const absl::StatusOr<Mapping> bytes = Mapping::OfFile(object);
  if (!bytes.ok()) return;
  StoreEntry(KeyOfObject(key),
             Cat(printed.substr(0, printed.find('\0')), std::string(1, '\0'), bytes->view()));
}

}  // namespace farcall::compile
