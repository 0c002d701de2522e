// What the gateway remembers of a module, so that any worker can load it again, or refuse to.
#ifndef FARCALL_SERVER_GATEWAY_STATE_MODULE_SOURCE_H_
#define FARCALL_SERVER_GATEWAY_STATE_MODULE_SOURCE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace farcall::server {

struct ModuleHistory;
std::shared_ptr<ModuleHistory> NewModuleHistory();

// What a module is loaded from. Copies stand for one module, which has one set of variables in a
// worker. Two sources that were made apart stand for two, even if they have the same file.
struct ModuleSource {
  std::string name;
  std::filesystem::path path;   // Empty for a module that is a part of the server.
  std::shared_ptr<void> lease;  // Keeps an uploaded file on disk.
  std::string sha256;           // Of an uploaded file, in hex.
  uint32_t threads = 0;         // How many a benchmark has asked for, or 0.
  std::shared_ptr<ModuleHistory> history = NewModuleHistory();
};

// What has happened to one module. ModuleTracker writes it, on the thread of the module's session.
struct ModuleHistory {
  uint64_t id = 0;  // What workers call the module.
  bool is_registered = false;

  // These are fixed when it first loads, so that it always gets the same libraries.
  bool has_loaded = false;
  std::string soname;
  std::map<std::string, ModuleSource> libraries;  // The session's modules that it needs.

  // The first function that changed its state, in the session's own worker. Until one certainly
  // has, it is the first that may have.
  std::optional<std::string> first_changed_by;
  bool first_change_is_certain = false;
  // The signatures of all that certainly did so outside a benchmark, by their names.
  std::map<std::string, std::string> set_up_by;
  // Why the worker that had the changed state ended.
  std::optional<std::string> cause_of_loss;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_MODULE_SOURCE_H_
