// Runs code for a session: one arena, one folder, and a worker that is replaced when it dies.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_EXECUTOR_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_EXECUTOR_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/gateway/executor/grants.h"
#include "server/gateway/executor/worker_process.h"
#include "server/gateway/state/module_tracker.h"
#include "server/gateway/state/worker_object_table.h"

namespace farcall::server {

// One task for the worker, with the values that it names. They are written into `task` only when it
// is sent, because a crash ahead of it changes what the worker calls them.
struct Job {
  ipc::Task task;
  OperationContext context;
  RetValue subject;
  // In the first job of a batch, an argument that has no other reference is moved to the callee.
  std::vector<RetValue> arguments;
  // Decides whether each block that the worker asks for gets room for guard pages. Without it, none
  // does.
  std::function<Spacing()> spacing;
  // Sees each block that the worker asks for, before the worker does.
  std::function<void(const std::shared_ptr<Arena::Block>&)> on_allocate;
};

// `value`, with `replace` applied to everything in it that is held by handle.
absl::StatusOr<RetValue> MapObjects(ArgValue value,
                                    absl::FunctionRef<absl::StatusOr<RetValue>(ArgValue)> replace);

// A Session owns one, and so does each side of a benchmark that has its own worker. Only the
// session's thread calls it. It must outlive the values that it makes.
class Executor {
 public:
  // Takes the outcome of one job: its answer's value, and the answer for what else it holds.
  using Done = absl::FunctionRef<void(Job&, absl::StatusOr<RetValue>, const ipc::Answer&)>;

  // Starts a worker, which dies with the calling thread, and does not wait for it. The arguments
  // must outlive the executor. Its folder is made in `parent`.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(const Config& config,
                                                          MemoryBudget& budget,
                                                          WorkerMonitor& monitor,
                                                          const std::filesystem::path& parent);

  // Makes an executor for a benchmark's own worker. It has its own arena, and shares this one's
  // hooks, catalog and working directory. It must not outlive this one. `environment` and `layout`
  // are for its workers, and `restarts` says which changed modules they may load.
  absl::StatusOr<std::unique_ptr<Executor>> CreateSibling(std::vector<std::string> environment,
                                                          ModuleRestarts restarts, uint64_t layout);

  // The same for the worker that runs whole programs, which has namespaces of its own.
  absl::StatusOr<std::unique_ptr<Executor>> CreateForPrograms();

  // Whether `value` is an object that this executor has made. Its jobs may name no other's.
  bool Owns(ArgValue value) const {
    const WorkerObject* record = WorkerObject::Of(value);
    return record != nullptr && record->table == &objects_;
  }

  // Gives the executor to a session. `hooks` must outlive the executor.
  void Attach(SessionHooks& hooks, ModuleCatalog catalog);

  // Waits until there is a worker, starting one if need be. Gives what it said of the machine.
  absl::StatusOr<const v1::ServerInfo*> Ready(uint64_t operation = 0);

  // Allocates a tensor. `context` matters only on an accelerator, where the worker does the work.
  absl::StatusOr<Tensor> NewTensor(const wire::Layout& layout, OperationContext context = {},
                                   Spacing spacing = Spacing::kCanaries);
  // See Arena::Scatter.
  void ScatterTensors(uint64_t seed) {
    FlushReleases();
    objects_.arena().Scatter(seed);
  }
  // Makes any access to the guard pages of a host tensor crash the worker, for as long as the
  // result lives. The tensor must have been made with Spacing::kGuardPages. The report of such a
  // crash calls the tensor `name`.
  absl::StatusOr<RetValue> Guard(const Tensor& tensor, const std::string& name,
                                 OperationContext context);
  // Copies between a host tensor and one of the same size on an accelerator, in either direction.
  absl::Status Copy(const Tensor& from, const Tensor& to, OperationContext context);
  // Gives `value` with a copy on the host in place of each tensor that is on an accelerator, so
  // that the gateway can read it. It fails if an overrun has damaged one of its host tensors.
  absl::StatusOr<RetValue> ToHost(ArgValue value, OperationContext context);
  absl::StatusOr<v1::DeviceList> ListAccelerators(OperationContext context);

  absl::StatusOr<RetValue> Load(ModuleSource source, OperationContext context);
  absl::StatusOr<RetValue> FindFunction(FunctionSource source, OperationContext context);
  absl::StatusOr<v1::FunctionList> ListFunctions(RetValue module, OperationContext context);

  // Runs the jobs in order, sending as many at once as it can. Each gets one call of `done`, after
  // its arguments have been dropped. If the worker dies, the jobs that it had not begun go to a new
  // one. No job is begun twice.
  void Run(std::span<Job> jobs, Done done);
  absl::StatusOr<RetValue> Run(Job job, ipc::Answer* answer = nullptr);

  // Has the worker release what the gateway has dropped. Jobs do this as they go.
  void FlushReleases();
  // Signals the worker, if there is one, and all that it has started.
  void Signal(int signal) const;
  // Keeps the WorkerMonitor from measuring while the next job is timed.
  void BeforeSample() const { monitor_.BeforeSample(); }
  // False if a file that the worker was granted has been replaced since this was made.
  bool has_current_grants() const { return grants_version_ == GrantsVersion(config_); }
  const Config& config() const { return config_; }

  // The worker's working directory, and a folder beside it for the gateway's own files.
  std::filesystem::path files_folder() const { return files_folder_; }
  const std::filesystem::path& own_folder() const { return folder_.path(); }
  // Fails if someone has deleted those two. A worker's sandbox would not admit it to new ones.
  absl::Status CheckFolders() const;
  MemoryBudget& budget() const { return objects_.arena().budget(); }
  uint64_t tensor_bytes() const { return objects_.arena().live_bytes(); }

 private:
  Executor(const Config& config, WorkerMonitor& monitor, TemporaryFolder folder,
           std::shared_ptr<Arena> arena)
      : config_(config),
        monitor_(monitor),
        folder_(std::move(folder)),
        objects_(std::move(arena)) {}

  absl::StatusOr<std::unique_ptr<Executor>> CreateWithoutWorker();
  absl::Status StartWorker();
  absl::StatusOr<const v1::ServerInfo*> AwaitHello(uint64_t operation);
  void DiscardWorker(const absl::Status& cause);
  size_t SendBatch(std::span<Job> jobs);
  size_t Recover(std::span<Job> unanswered, const absl::Status& cause, bool may_retry, Done done);
  absl::Status SendFirst(Job& job);
  absl::StatusOr<RetValue> Send(Job& job, bool first);
  absl::Status Restore(ArgValue stale, OperationContext context);
  absl::StatusOr<RetValue> Make(const Recipe& recipe, OperationContext context);
  absl::Status AwaitAnswer(const Job& job, ipc::Answer& answer, std::string_view& data);
  absl::StatusOr<RetValue> ReadOutcome(const ipc::Answer& answer, std::string_view data);
  void Grant(const ipc::Need& need, const Job& job);

  const Config& config_;
  WorkerMonitor& monitor_;
  const std::string grants_version_ = GrantsVersion(config_);
  const TemporaryFolder folder_;
  std::filesystem::path files_folder_ = folder_.path() / "files";
  WorkerProcess::Options worker_options_;
  WorkerObjectTable objects_;
  SessionHooks no_session_;
  SessionHooks* hooks_ = &no_session_;
  ModuleCatalog catalog_;
  ModuleTracker modules_;
  std::unique_ptr<WorkerProcess> worker_;
  std::shared_ptr<void> enrolment_;      // Of `worker_`, with `hooks_`.
  std::optional<v1::ServerInfo> hello_;  // Of `worker_`, once it is ready.
  bool has_run_code_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_EXECUTOR_H_
