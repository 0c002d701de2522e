// Consecutive calls that go to the worker together, so that each costs no round trip of its own.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_CALL_BATCH_H_
#define FARCALL_SERVER_GATEWAY_SESSION_CALL_BATCH_H_

#include <vector>

#include "server/gateway/session/operation_data.h"
#include "server/gateway/session/session_executors.h"
#include "server/gateway/state/handle_table.h"

namespace farcall::server {

// The Session owns it, and calls it on the session's thread.
class CallBatch {
 public:
  // Takes a call's id, its outcome, and its v1::Call::objects_only.
  using Done = absl::FunctionRef<void(uint64_t, absl::StatusOr<RetValue>, bool)>;

  // Both must outlive the batch.
  CallBatch(SessionExecutors& executors, const HandleTable& handles)
      : executors_(executors), handles_(handles) {}

  bool empty() const { return jobs_.empty(); }

  // Whether `operation` can be added before the calls that are here have run. It cannot if it is no
  // call, if it needs one of their results, or if it would free or move something that they use.
  bool CanJoin(const v1::Operation& operation) const;

  // Resolves the call's function and arguments, and queues it. On failure it queues nothing.
  absl::Status Add(const v1::Call& call, const OperationData& data, OperationContext context);

  // Runs the calls in order, gives each outcome to `done`, and leaves the batch empty.
  void Run(Done done);

 private:
  SessionExecutors& executors_;
  const HandleTable& handles_;
  std::vector<Job> jobs_;
  std::vector<bool> objects_only_;  // For each job.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_CALL_BATCH_H_
