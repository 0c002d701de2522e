// The keys under which the object cache keeps the products of one build.
#ifndef FARCALL_CLIENT_COMPILE_CACHE_KEYS_H_
#define FARCALL_CLIENT_COMPILE_CACHE_KEYS_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "client/compile/words.h"
#include "common/wire/sha256.h"

namespace farcall::compile {

// Each key is a digest of all that decides its product, or null if that cannot be told.
class CacheKeys {
 public:
  // `compiler` is a Toolchain's identity. The build's `folder` has a new name each time, so the
  // keys leave that out.
  CacheKeys(std::string compiler, const std::filesystem::path& folder)
      : compiler_(std::move(compiler)), folder_(folder) {}

  // It runs the preprocessor. Its output stands for the source and its headers, so even a new
  // header that hides an old one is noticed.
  std::optional<std::string> OfObject(const Command& command) const;
  // The link must read no files but `objects` and the system's libraries, for which `system`
  // stands.
  std::optional<std::string> OfLink(const Command& command, const Command& objects,
                                    const std::string& system) const;

 private:
  void AddTo(Sha256& key, std::string_view part) const;

  const std::string compiler_;
  const std::string folder_;
};

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_CACHE_KEYS_H_
