#include "server/gateway/main/grpc_probe.h"

#include <chrono>
#include <cstdlib>
#include <filesystem>

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/credentials/folder.h"
#include "common/wire/address.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace farcall::server {
namespace {

// The certificate is not checked: it bears the name that clients use, and a probe sends no secret.
std::shared_ptr<grpc::ChannelCredentials> ProbeCredentials(const std::filesystem::path& folder) {
  const std::filesystem::path certificate = folder / credentials::kCertificateFile;
  if (folder.empty() || !exists(certificate)) return grpc::InsecureChannelCredentials();
  // gRPC loads some authorities even so, and an image may have none.
  setenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", certificate.c_str(), 1);
  grpc::experimental::TlsChannelCredentialsOptions tls;
  tls.set_verify_server_certs(false);
  tls.set_check_call_host(false);
  tls.set_certificate_verifier(std::make_shared<grpc::experimental::NoOpCertificateVerifier>());
  return grpc::experimental::TlsCredentials(tls);
}

}  // namespace

absl::Status ProbeHealth(const Flags& flags) {
  using grpc::health::v1::HealthCheckResponse;
  constexpr std::chrono::seconds kPatience{4};
  FARCALL_ASSIGN_OR_RETURN(const wire::Address address, wire::Address::Parse(flags.listen));
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::health::v1::Health::Stub stub(grpc::CreateCustomChannel(
      address.ToTarget(), ProbeCredentials(flags.credentials), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  HealthCheckResponse response;
  if (const grpc::Status status = stub.Check(&context, {}, &response); !status.ok()) {
    return Failure(ErrorKind::kUnavailable, address.ToString(),
                   " does not answer: ", status.error_message());
  }
  if (response.status() != HealthCheckResponse::SERVING) {
    return Failure(ErrorKind::kUnavailable, address.ToString(),
                   " is draining, or cannot start a worker; its log says which");
  }
  return absl::OkStatus();
}

}  // namespace farcall::server
