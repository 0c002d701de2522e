// Decides when a session's operations may run and when they must stop, and passes on what happens
// while they run.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SESSION_CONTROL_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SESSION_CONTROL_H_

#include <atomic>

#include "server/gateway/executor/session_hooks.h"
#include "server/gateway/session/client_stream.h"
#include "server/gateway/session/session_log.h"

namespace farcall::server {

// Session::Serve owns it, and its arguments must outlive it. Only Cancel may be called from a
// thread other than the session's.
class SessionControl final : public ScheduledHooks {
 public:
  SessionControl(DeviceScheduler& scheduler, Transport& transport, ClientStream& stream,
                 SessionLog& log)
      : ScheduledHooks(scheduler, [&transport] { transport.Wake(); }),
        transport_(transport),
        stream_(stream),
        log_(log) {}

  // Stops every operation with an id up to this one. The SessionRegistry calls it under its mutex.
  void Cancel(uint64_t through_id);

  // For ClientStream's transfers, which stop and wait as a call does.
  auto MayContinue(uint64_t operation) {
    return [this, operation] { return Interruption(operation); };
  }

  void OnOutput(int stream, std::string_view text) override { stream_.SendOutput(stream, text); }
  void OnProgress(const v1::BenchProgress& progress) override { stream_.Send(progress); }
  void OnWorkerLost(const ModuleSource* module, const absl::Status& why) override {
    log_.OnWorkerLost(module, why);
  }
  absl::StatusOr<v1::Answer> Ask(uint64_t operation, const v1::InlineValues& question,
                                 std::string_view data, AnswerRoom room) override;
  void BeforeSleep() override;
  int alarm() const override { return transport_.alarm(); }

 private:
  absl::Status Cancellation(uint64_t operation) const override;

  Transport& transport_;
  ClientStream& stream_;
  SessionLog& log_;
  std::atomic<uint64_t> cancelled_through_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SESSION_CONTROL_H_
