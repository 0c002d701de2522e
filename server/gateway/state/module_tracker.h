// Keeps a new worker from loading a module afresh when the client counts on the module's state.
//
// With each answer, a worker says which modules have changed their variables. Such a module is lost
// when that worker dies. ModuleRestarts decides whether a benchmark's own worker may load it.
#ifndef FARCALL_SERVER_GATEWAY_STATE_MODULE_TRACKER_H_
#define FARCALL_SERVER_GATEWAY_STATE_MODULE_TRACKER_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/value/status.h"
#include "server/gateway/state/module_restarts.h"
#include "server/gateway/state/module_source.h"
#include "server/gateway/state/worker_object.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// Gives the session's module of this name, or kNotFound.
using ModuleCatalog = std::function<absl::StatusOr<ModuleSource>(const std::string& name)>;

// An Executor owns one for its workers. It is not thread-safe.
class ModuleTracker {
 public:
  // Makes this the tracker of a benchmark's worker.
  void ServeBenchmark(ModuleRestarts restarts) { restarts_ = std::move(restarts); }

  // Fills in `load`. It fails with kLost if the worker's module would lack state that it should
  // have.
  absl::Status PrepareLoad(const ModuleSource& source, ipc::Load* load);

  // Answers a worker that is loading a module. It leaves `grant` empty if the library is not one of
  // the session's.
  absl::Status GrantLibrary(const ipc::Need::Library& need, const ModuleCatalog& catalog,
                            ipc::Grant* grant);

  // Records what `answer` says of modules. `subject` is the task's, or null.
  void OnAnswer(const ipc::Task& task, const ipc::Answer& answer, const WorkerObject* subject);

  void OnWorkerGone(std::string_view cause);

 private:
  std::shared_ptr<ModuleHistory> Find(uint64_t id) const;

  std::map<uint64_t, std::weak_ptr<ModuleHistory>> loaded_;  // By id.
  std::optional<ModuleRestarts> restarts_;                   // Null for the session's own worker.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_MODULE_TRACKER_H_
