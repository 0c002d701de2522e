// Runs each kind of operation but a call. session.proto says what they do.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_OPERATION_RUNNER_H_
#define FARCALL_SERVER_GATEWAY_SESSION_OPERATION_RUNNER_H_

#include <variant>

#include "server/gateway/session/gateway.h"
#include "server/gateway/session/operation_data.h"
#include "server/gateway/session/session_executors.h"
#include "server/gateway/session/session_files.h"
#include "server/gateway/session/session_log.h"
#include "server/gateway/state/handle_table.h"

namespace farcall::server {

// What an operation that leaves no handle sends back.
struct OperationResult {
  v1::Reply reply;
  std::variant<std::monostate, Tensor, InputFile> data;
};

// It runs one operation at a time, when no calls are queued, and sends nothing itself. The Session
// owns it, and calls it on the session's thread. Its arguments must outlive it.
class OperationRunner {
 public:
  OperationRunner(Gateway& gateway, SessionExecutors& executors, SessionFiles& files,
                  HandleTable& handles, ScheduledHooks& hooks, SessionLog& log)
      : gateway_(gateway),
        executors_(executors),
        executor_(executors.main()),
        files_(files),
        handles_(handles),
        hooks_(hooks),
        log_(log) {}

  // For Load, FindFunction and NewTensor. Gives the value that the handle is to hold.
  absl::StatusOr<RetValue> Make(const v1::Operation& operation, const OperationData& data,
                                OperationContext context);

  // For the operations that leave no handle. For a GetUsage it fills in only what the session
  // holds, and the Session adds the counts of messages, releases and data.
  absl::StatusOr<OperationResult> Perform(const v1::Operation& operation, const OperationData& data,
                                          OperationContext context);

 private:
  absl::StatusOr<RetValue> Load(const v1::Load& load, const OperationData& data,
                                OperationContext context);
  absl::StatusOr<RetValue> FindFunction(const v1::FindFunction& find, OperationContext context);
  absl::StatusOr<v1::BenchReport> Bench(const v1::Bench& bench, const OperationData& data,
                                        OperationContext context);
  absl::StatusOr<bool> HoldDevice(bool hold, uint64_t operation);
  absl::StatusOr<Tensor> GetTensor(const v1::Ref& ref) const;

  Gateway& gateway_;
  SessionExecutors& executors_;
  Executor& executor_;  // The main one.
  SessionFiles& files_;
  HandleTable& handles_;
  ScheduledHooks& hooks_;
  SessionLog& log_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_OPERATION_RUNNER_H_
