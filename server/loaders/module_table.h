// Loads the modules of a worker, each with the loader that accepts its file.
#ifndef FARCALL_SERVER_LOADERS_MODULE_TABLE_H_
#define FARCALL_SERVER_LOADERS_MODULE_TABLE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/loaders/session_module.h"

namespace farcall::server {

// As Load in worker.proto.
struct LoadRequest {
  uint64_t id = 0;
  std::string name;
  std::filesystem::path path;
  bool keep = false;
  uint32_t threads = 0;
};

// The worker owns one. It is thread-safe, because any thread of a module may look for another.
class ModuleTable {
 public:
  // Says which of the session's modules the library `needed` is, for the module `user`, if any is.
  using FindLibrary = std::function<absl::StatusOr<std::optional<LoadRequest>>(
      uint64_t user, const std::string& needed)>;

  explicit ModuleTable(FindLibrary find_library) : find_library_(std::move(find_library)) {}

  // Gives the module with the request's id if it still exists, and otherwise loads it.
  absl::StatusOr<std::shared_ptr<const SessionModule>> Load(const LoadRequest& request);

 private:
  absl::StatusOr<std::shared_ptr<const SessionModule>> LoadNew(const LoadRequest& request);

  const FindLibrary find_library_;
  // It guards the rest. Loading a module loads those that it needs, so it must be recursive,
  // which absl::Mutex is not. The standard's has no annotations for the compiler to check.
  std::recursive_mutex mutex_;
  std::map<uint64_t, std::weak_ptr<const SessionModule>> by_id_;
  std::map<uint64_t, std::shared_ptr<const SessionModule>> kept_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_MODULE_TABLE_H_
