// One client's session: its operations, run in order as proto/farcall/v1/session.proto lays down.
//
// Each operation takes five steps, and Session::Handle is the one place that strings them together:
//
//   decode    ClientStream reads the operation, and later its data.
//   check     Its id must be new, and the caller must be allowed to do it.
//   schedule  The calls queued ahead of it run now, unless it can join them. It waits while another
//             session's benchmark has the device.
//   run       A call joins the CallBatch. Any other operation goes to the OperationRunner.
//   reply     The outcome goes into the HandleTable, and back on the ClientStream.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SESSION_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SESSION_H_

#include <memory>

#include "server/gateway/session/call_batch.h"
#include "server/gateway/session/operation_runner.h"
#include "server/gateway/session/session_control.h"

namespace farcall::server {

// It lives on the stack of Serve, and only that thread touches it.
class Session {
 public:
  // Serves one stream on the calling thread, frees all that it held, and says how to end it.
  static absl::Status Serve(Gateway& gateway, Transport& transport, const Caller& caller);

 private:
  // The parts that exist before the client's first message, and until the executor is gone.
  struct StreamParts {
    ClientStream& stream;
    SessionControl& control;
    SessionLog& log;
  };

  static absl::Status Converse(Gateway& gateway, StreamParts parts, const std::string& secret);

  Session(Gateway& gateway, StreamParts parts, std::unique_ptr<Executor> executor);

  void Handle(const v1::Request& request);
  void Handle(const v1::Operation& operation);

  absl::Status Schedule(const v1::Operation& operation);
  absl::Status UpdateHandles(const v1::Operation& operation);
  OperationContext ContextOf(const v1::Operation& operation) const;
  void RunCalls();

  void ReplyWithHandle(uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only = false);
  void Reply(uint64_t id, absl::StatusOr<OperationResult> outcome);

  ClientStream& stream_;
  SessionControl& control_;
  SessionLog& log_;
  // Members that hold values come after the executors and the files, which must outlive them.
  SessionExecutors executors_;
  SessionFiles files_;
  HandleTable handles_;
  CallBatch calls_;
  OperationRunner runner_;

  v1::Reply reply_;  // Reused, so that a plain result allocates nothing.
  uint64_t last_id_ = 0;
  uint64_t releases_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SESSION_H_
