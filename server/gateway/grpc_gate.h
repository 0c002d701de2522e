// Puts a Gatekeeper in front of gRPC's calls.
#ifndef FARCALL_SERVER_GATEWAY_GRPC_GATE_H_
#define FARCALL_SERVER_GATEWAY_GRPC_GATE_H_

#include <memory>

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include "server/gateway/gatekeeper.h"
#include "server/gateway/metrics.h"

namespace farcall::server {

// It is thread-safe, and must outlive the server.
class GrpcGate {
 public:
  GrpcGate(Gatekeeper& keeper, Metrics& metrics) : keeper_(keeper), metrics_(metrics) {}

  // Under TLS these also guard reflection, whose handlers are gRPC's own. Health stays open.
  std::shared_ptr<grpc::ServerCredentials> MakeCredentials();

  // Each of Farcall's handlers calls this first. It logs and counts a refusal.
  absl::StatusOr<Caller> Admit(const grpc::ServerContext& context);

 private:
  class Guard;
  using Headers = std::multimap<grpc::string_ref, grpc::string_ref>;

  absl::StatusOr<Caller> Admit(const Headers& headers, const grpc::AuthContext* tls,
                               const std::string& address);

  Gatekeeper& keeper_;
  Metrics& metrics_;
};

grpc::Status ToGrpc(const absl::Status& status);

// Sends gRPC's errors to the log. Its traces, which can hold a token, go nowhere.
void CaptureGrpcLog();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_GRPC_GATE_H_
