// The object files of earlier builds, in UserCacheFolder()/objects-v1.
//
// An entry is a file named by its key in hexadecimal: the SHA-256 of its bytes, then the bytes.
// Entries appear by rename and are copied out, so processes need no lock. The cache only saves
// time: whatever goes wrong with it counts as a miss.
#ifndef FARCALL_CLIENT_COMPILE_OBJECT_CACHE_H_
#define FARCALL_CLIENT_COMPILE_OBJECT_CACHE_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace farcall::compile {

// Writes the entry's object to `object`, and gives what the compiler printed as it made it. Null if
// there is none, or if it is damaged.
std::optional<std::string> FetchObject(const std::string& key, const std::filesystem::path& object);

// Keeps a copy of `object`, and drops the entries that were used longest ago to make room.
void StoreObject(const std::string& key, const std::filesystem::path& object,
                 std::string_view printed);

// Each area is a folder with limits of its own.
enum class CacheArea { kObjects, kCpuFlags };

// The same for other bytes that are slow to work out, such as a prototype.
std::optional<std::string> FetchEntry(const std::string& key, CacheArea area = CacheArea::kObjects);
void StoreEntry(const std::string& key, std::string_view bytes,
                CacheArea area = CacheArea::kObjects);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_OBJECT_CACHE_H_
