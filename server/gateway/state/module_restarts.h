// Decides which modules a benchmark may load into workers of its own, where they start afresh.
//
// A module that another function has set up may not be. Other changes are *doubtful*: those that
// the benchmarked functions or their variants made, those made during a benchmark, and those that
// the worker could not rule out. They are probably scratch data, but nothing proves it. So such a
// module restarts only where the benchmark needs a new process, and the result then says so.
#ifndef FARCALL_SERVER_GATEWAY_STATE_MODULE_RESTARTS_H_
#define FARCALL_SERVER_GATEWAY_STATE_MODULE_RESTARTS_H_

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>

#include "common/value/status.h"
#include "server/gateway/state/worker_object.h"

namespace farcall::server {

// A benchmark makes one, and the trackers of its workers have copies. Only the session's thread may
// use them.
class ModuleRestarts {
 public:
  // Refuses every module that has changed.
  ModuleRestarts() = default;
  // `benchmarked` has all the functions of the benchmark. With `wants_fresh`, the caller has asked
  // for fresh variables, so every module may restart.
  ModuleRestarts(std::span<const RetValue> benchmarked, bool wants_fresh);

  // Allows those modules behind `functions` and `arguments` to restart whose changes are all
  // doubtful. It gives words such as "f may have left state in k.so", which the result must
  // carry. It gives none if there is nothing to announce, or if Check will refuse one of them.
  std::string AllowDoubtful(std::span<const RetValue> functions,
                            std::span<const RetValue> arguments);

  // Fails with kLost if the module has changed, and may not restart.
  absl::Status Check(const ModuleSource& source) const;

 private:
  // The function that has set the module up, or null.
  const std::string* FindSetUp(const ModuleHistory& history) const;

  std::multimap<std::string, std::string> benchmarked_;  // Signatures by name.
  bool wants_fresh_ = false;
  std::set<uint64_t> allowed_;  // By id.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_MODULE_RESTARTS_H_
