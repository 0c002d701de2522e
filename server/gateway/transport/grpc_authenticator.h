// Puts an Authenticator in front of gRPC's calls.
#ifndef FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_AUTHENTICATOR_H_
#define FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_AUTHENTICATOR_H_

#include <memory>

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include "server/gateway/auth/authenticator.h"
#include "server/gateway/base/metrics.h"

namespace farcall::server {

// The GrpcServer owns it, and it must outlive the grpc::Server. Any thread may call it.
class GrpcAuthenticator {
 public:
  GrpcAuthenticator(Authenticator& authenticator, Metrics& metrics)
      : authenticator_(authenticator), metrics_(metrics) {}

  // Under TLS these also guard reflection, whose handlers are gRPC's own. Health stays open.
  std::shared_ptr<grpc::ServerCredentials> MakeCredentials();

  // These are for the connections of a user who is not admitted. gRPC then refuses every call but
  // the health check before any handler sees it, so no later look at an address can go wrong.
  std::shared_ptr<grpc::ServerCredentials> MakeRefusingCredentials(bool unix_socket);
  // Whether `connection` gets the first kind of credentials. It logs one that does not.
  bool AdmitsUserOf(int connection) const;

  // Each of Farcall's handlers calls this first. It logs and counts a refusal.
  absl::StatusOr<Caller> Admit(const grpc::ServerContext& context);

 private:
  using Headers = std::multimap<grpc::string_ref, grpc::string_ref>;

  absl::StatusOr<Caller> Admit(const Headers& headers, const grpc::AuthContext* tls,
                               const std::string& address);
  absl::Status Refuse(const absl::Status& why, const std::string& address);
  std::shared_ptr<grpc::ServerCredentials> MakeTlsCredentials() const;

  Authenticator& authenticator_;
  Metrics& metrics_;
};

grpc::Status ToGrpc(const absl::Status& status);

// Sends gRPC's errors to the log. Its traces, which can hold a token, go nowhere.
void CaptureGrpcLog();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_AUTHENTICATOR_H_
