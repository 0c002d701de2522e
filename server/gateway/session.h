// One client's session: its operations, run in order as proto/farcall/v1/session.proto lays down.
//
// A call goes this way. The client library appends it to a batch (client/connection.h). The
// session's thread reads the batch (Peer), turns handles into values (HandleTable) and gathers
// consecutive calls. The Executor writes them all to the worker (ipc::Channel), which binds and
// runs each (Callable). Each answer becomes a handle and a reply, and the replies go back as one
// message.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_H_
#define FARCALL_SERVER_GATEWAY_SESSION_H_

#include <memory>
#include <vector>

#include "server/gateway/executor.h"
#include "server/gateway/gateway.h"
#include "server/gateway/handle_table.h"
#include "server/gateway/peer.h"
#include "server/gateway/session_files.h"

namespace farcall::server {

class Session {
 public:
  // Serves one stream on the calling thread, frees all that it held, and says how to end it.
  static absl::Status Serve(Gateway& gateway, Transport& transport, const Caller& caller);

 private:
  static absl::Status Converse(Gateway& gateway, Peer& peer, const std::string& secret);
  Session(Gateway& gateway, Peer& peer, std::unique_ptr<Executor> executor);

  void Handle(const v1::Request& request);
  void Handle(const v1::Operation& operation);
  absl::Status Admit(const v1::Operation& operation);
  Activity ActivityOf(const v1::Operation& operation) const;

  // Calls wait in `calls_` for as long as nothing depends on them.
  absl::Status QueueCall(const v1::Operation& operation);
  void ReleaseMoved(const wire::Values& values);
  void RunCalls();
  absl::StatusOr<RetValue> Resolve(const v1::Ref& ref);
  absl::StatusOr<std::vector<RetValue>> ResolveArguments(const wire::Values& values);

  // The operations that leave a handle, and those that do not.
  absl::StatusOr<RetValue> Make(const v1::Operation& operation);
  absl::Status Perform(const v1::Operation& operation);
  void Fulfil(uint64_t id, absl::StatusOr<RetValue> outcome, bool objects_only);
  void Fail(uint64_t id, const absl::Status& failure);

  absl::StatusOr<v1::BenchReport> Bench(const v1::Operation& operation);
  absl::StatusOr<RetValue> NewTensor(const v1::Operation& operation);
  absl::Status WriteTensor(const v1::Operation& operation);
  absl::Status Fill(const Tensor& tensor, const v1::Operation& operation);
  absl::StatusOr<Tensor> ResolveTensor(const v1::Ref& ref);
  absl::Status ReceiveInto(const Tensor& tensor);

  Gateway& gateway_;
  Peer& peer_;
  // Values go before the files and the executor that they refer to.
  const std::unique_ptr<Executor> executor_;
  SessionFiles files_;
  HandleTable handles_;
  std::vector<Job> calls_;
  std::vector<bool> objects_only_;  // For each of `calls_`.
  v1::Reply reply_;                 // Fulfil keeps it, so that a plain result allocates nothing.
  uint64_t last_id_ = 0;
  uint64_t releases_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_H_
