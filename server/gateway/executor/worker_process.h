// One worker as its gateway sees it: the process, the channel to it, and what it prints.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_WORKER_PROCESS_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_WORKER_PROCESS_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/posix/process.h"
#include "server/gateway/base/config.h"
#include "server/gateway/executor/operation_context.h"
#include "server/gateway/executor/session_hooks.h"
#include "server/gateway/limits/worker_monitor.h"
#include "server/gateway/state/arena.h"
#include "server/ipc/channel.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// Destroying it kills the worker and all that is in its process group. Its Executor owns it, and
// calls it on the session's thread.
class WorkerProcess {
 public:
  struct Options {
    std::vector<std::string> environment;  // Further variables, as NAME=VALUE.
    bool runs_programs = false;
    // Workers with the same number have the same addresses, if Linux allows. With 0 they are
    // random.
    uint64_t layout = 0;
  };

  // Does not wait for the worker's hello. The worker dies with the calling thread.
  // It may write in `folder`, and read the folder above that. The first three arguments must
  // outlive it.
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const Config& config,
                                                              WorkerMonitor& monitor,
                                                              const Arena& arena,
                                                              const std::filesystem::path& folder,
                                                              const Options& options);
  ~WorkerProcess() { limits_->Release(); }

  // Queues a task. It is sent while Receive waits.
  void Send(const ipc::Task& task, std::string_view data = {});

  // Whether several tasks may be sent at once. Output does not say which task printed it, so under
  // a small --max-output they go one by one.
  bool takes_batches() const;

  // Waits for the next answer. `data` is valid until the next call. It fails if the worker dies,
  // writes nonsense, is interrupted, or outlasts the timeout, which counts from when the task
  // begins. The worker is then dead. It is never stopped in one task for the sake of an earlier
  // one.
  absl::Status Receive(ipc::Answer& answer, std::string_view& data, const OperationContext& context,
                       SessionHooks& hooks);

  // Kills the worker if it still lives. Returns how many of the unanswered tasks, counted from the
  // oldest, it may have begun. The others have not run, and never will.
  uint64_t Kill();

  const Process& process() const { return process_; }

 private:
  WorkerProcess(const Config& config, WorkerMonitor& monitor, std::shared_ptr<WorkerLimits> limits,
                Process process, Mapping control_memory, Fd doorbell, Fd out, Fd err);

  ipc::Control& control() const { return *reinterpret_cast<ipc::Control*>(control_memory_.data()); }
  absl::Status Await(ipc::Answer& answer, std::string_view& data, const OperationContext& context,
                     SessionHooks& hooks);
  absl::Status FindReasonToStop(const OperationContext& context, SessionHooks& hooks);
  absl::Status TooMuchOutput(const OperationContext& context) const;
  bool CloseGateUnlessPast(uint64_t task);
  bool Sleep(const OperationContext& context, SessionHooks& hooks);
  void ForwardOutput(SessionHooks& hooks);
  absl::Status ExplainDeath(std::string_view name, SessionHooks& hooks);

  const Config& config_;
  WorkerMonitor& monitor_;
  const std::shared_ptr<WorkerLimits> limits_;
  Process process_;
  Pipe kill_switch_;
  Mapping control_memory_;
  ipc::Channel channel_;
  Fd outputs_[2];
  uint64_t printed_ = 0;     // Since the last answer.
  std::string stderr_tail_;  // Since the worker was last idle.
  // Of the oldest task. One that is answered at once costs no look at the clock.
  struct Deadline {
    Clock::time_point time;
    bool task_has_begun = false;  // If not, it is the time by which the task must begin.
  };
  std::optional<Deadline> deadline_;
  uint64_t tasks_sent_ = 0;
  uint64_t tasks_answered_ = 0;
  std::optional<uint64_t> tasks_begun_;  // Known once the gate is closed.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_WORKER_PROCESS_H_
