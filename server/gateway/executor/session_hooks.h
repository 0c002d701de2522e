// How an executor reaches the session that it works for, without knowing of streams or logs.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_SESSION_HOOKS_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_SESSION_HOOKS_H_

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/posix/process.h"
#include "farcall/v1/session.pb.h"
#include "server/gateway/executor/device_scheduler.h"

namespace farcall::server {

struct ModuleSource;

// The executor calls these on its own thread. This base class serves where there is no session: it
// drops the output, and never interrupts.
class SessionHooks {
 public:
  virtual ~SessionHooks() = default;

  // The worker has printed. `stream` is STDOUT_FILENO or STDERR_FILENO.
  virtual void OnOutput(int /*stream*/, std::string_view /*text*/) {}
  // The thread is about to sleep, perhaps for long.
  virtual void BeforeSleep() {}

  // Fails if the operation must stop. It may wait first, while another session has the device.
  virtual absl::Status Interruption(uint64_t /*operation*/) { return absl::OkStatus(); }
  // An eventfd that is signalled when Interruption may have changed. The sleeper reads it.
  virtual int alarm() const { return -1; }
  // The clock of deadlines. It stands still while another session has the device.
  virtual Clock::time_point Now() const { return Clock::now(); }

  // Has `worker` stopped while another session has the device, for as long as the token lives.
  virtual std::shared_ptr<void> Enroll(const Process& /*worker*/) { return nullptr; }
  // The session has put a tensor on this accelerator.
  virtual void OnDeviceUsed(DLDevice /*device*/) {}
  // A worker has died, or was killed. `module` is the one that it was running, if that is known.
  virtual void OnWorkerLost(const ModuleSource* /*module*/, const absl::Status& /*why*/) {}
};

// The hooks of anything that shares the devices through the DeviceScheduler: its workers are
// stopped, and its thread waits, while someone else's benchmark runs.
class ScheduledHooks : public SessionHooks {
 public:
  // `wake` must signal alarm(). Any thread may call it. `scheduler` must outlive the hooks.
  ScheduledHooks(DeviceScheduler& scheduler, std::function<void()> wake)
      : participant_(scheduler, std::move(wake)) {}

  DeviceScheduler::Participant& participant() { return participant_; }

  // Sleeps until `time`, or until the alarm is signalled. It fails if the operation must stop.
  absl::Status SleepUntil(Clock::time_point time, uint64_t operation);

  // A benchmark has got further.
  virtual void OnProgress(const v1::BenchProgress& /*progress*/) {}

  // Gives memory for so many bytes of an answer's data.
  using AnswerRoom = absl::FunctionRef<absl::StatusOr<std::span<char>>(uint64_t size)>;
  // Puts a question to the client, and waits for its answer. See "Questions" in session.proto.
  virtual absl::StatusOr<v1::Answer> Ask(uint64_t /*operation*/,
                                         const v1::InlineValues& /*question*/,
                                         std::string_view /*data*/, AnswerRoom /*room*/) {
    return Failure(ErrorKind::kInternal, "there is no client to ask");
  }

  absl::Status Interruption(uint64_t operation) final;
  Clock::time_point Now() const final { return participant_.Now(); }
  std::shared_ptr<void> Enroll(const Process& worker) final { return participant_.Enroll(worker); }
  void OnDeviceUsed(DLDevice device) final { participant_.Use(device); }

 private:
  // Fails if the operation has been cancelled. It must not wait.
  virtual absl::Status Cancellation(uint64_t operation) const = 0;

  DeviceScheduler::Participant participant_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_SESSION_HOOKS_H_
