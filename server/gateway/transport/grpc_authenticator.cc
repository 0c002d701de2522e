#include "server/gateway/transport/grpc_authenticator.h"

#include <grpc/support/log.h>
#if FARCALL_GRPC_LOGS_TO_ABSEIL
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#endif

#include "server/gateway/auth/local_user.h"
#include "server/gateway/base/log.h"

namespace farcall::server {
namespace {

std::string TextOf(const grpc::string_ref& text) { return {text.begin(), text.end()}; }

std::string HeaderOf(const grpc::AuthMetadataProcessor::InputMetadata& headers, const char* name) {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : TextOf(found->second);
}

std::string PropertyOf(const grpc::AuthContext* tls, const char* name) {
  if (tls == nullptr) return "";
  const std::vector<grpc::string_ref> values = tls->FindPropertyValues(name);
  return values.empty() ? "" : TextOf(values.front());
}

// Checks each call but the health check, before gRPC hands it to a service.
class CallFilter final : public grpc::AuthMetadataProcessor {
 public:
  using Check = std::function<absl::Status(const InputMetadata&, const grpc::AuthContext*)>;

  explicit CallFilter(Check check) : check_(std::move(check)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext* tls, OutputMetadata*,
                       OutputMetadata*) override {
    if (HeaderOf(headers, ":path").starts_with("/grpc.health.v1.Health/")) return grpc::Status::OK;
    return ToGrpc(check_(headers, tls));
  }

 private:
  const Check check_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> GrpcAuthenticator::MakeTlsCredentials() const {
  // The Authenticator verifies a certificate, because a failed handshake cannot tell the client
  // why, and would shut out health probes.
  grpc::SslServerCredentialsOptions options(
      authenticator_.wants_certificate() ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY
                                         : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_key_cert_pairs = {
      {authenticator_.key_pair()->key, authenticator_.key_pair()->certificates}};
  return grpc::SslServerCredentials(options);
}

std::shared_ptr<grpc::ServerCredentials> GrpcAuthenticator::MakeCredentials() {
  if (!authenticator_.key_pair()) return grpc::InsecureServerCredentials();
  std::shared_ptr<grpc::ServerCredentials> made = MakeTlsCredentials();
  // Each stream of reflection takes a thread for as long as it is open, so no stranger gets one.
  made->SetAuthMetadataProcessor(
      std::make_shared<CallFilter>([this](const Headers& headers, const grpc::AuthContext* tls) {
        if (HeaderOf(headers, ":path").starts_with("/farcall.v1.Farcall/")) return absl::OkStatus();
        return Admit(headers, tls, "").status();
      }));
  return made;
}

std::shared_ptr<grpc::ServerCredentials> GrpcAuthenticator::MakeRefusingCredentials(
    bool unix_socket) {
  // Local credentials are clear text on the wire, but unlike insecure ones they can have a filter.
  std::shared_ptr<grpc::ServerCredentials> made =
      authenticator_.key_pair()
          ? MakeTlsCredentials()
          : grpc::experimental::LocalServerCredentials(unix_socket ? UDS : LOCAL_TCP);
  made->SetAuthMetadataProcessor(std::make_shared<CallFilter>(
      [this](const auto&...) { return Refuse(authenticator_.user_refusal(), ""); }));
  return made;
}

bool GrpcAuthenticator::AdmitsUserOf(int connection) const {
  if (!authenticator_.checks_users()) return true;
  const std::optional<uid_t> user = UserAtOtherEnd(connection);
  if (authenticator_.AdmitsUser(user)) return true;
  // The number alone, because looking up a name may wait for the network.
  LogSparingly(Level::kInfo, "other_user", {{"user", user ? Cat(*user) : "unknown"}});
  return false;
}

absl::StatusOr<Caller> GrpcAuthenticator::Admit(const grpc::ServerContext& context) {
  return Admit(context.client_metadata(), context.auth_context().get(), context.peer());
}

absl::StatusOr<Caller> GrpcAuthenticator::Admit(const Headers& headers,
                                                const grpc::AuthContext* tls,
                                                const std::string& address) {
  ShownCredentials shown = {.authorization = HeaderOf(headers, credentials::kTokenHeader),
                            .certificates = PropertyOf(tls, GRPC_X509_PEM_CERT_PROPERTY_NAME),
                            .common_name = PropertyOf(tls, GRPC_X509_CN_PROPERTY_NAME)};
  if (!shown.certificates.empty()) {
    shown.certificates += PropertyOf(tls, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME);
  }
  absl::StatusOr<Caller> caller = authenticator_.Admit(shown);
  if (!caller.ok()) return Refuse(caller.status(), address);
  caller->address = address;
  return caller;
}

absl::Status GrpcAuthenticator::Refuse(const absl::Status& why, const std::string& address) {
  metrics_.refusals.Add();
  LogSparingly(Level::kWarning, "refused", {{"address", address}, {"message", Cat(why.message())}});
  return why;
}

grpc::Status ToGrpc(const absl::Status& status) {
  // A status travels in a header, and proxies limit those.
  constexpr size_t kMaxStatusSize = 1024;
  return {static_cast<grpc::StatusCode>(status.code()),
          Cat(status.message().substr(0, kMaxStatusSize))};
}

void CaptureGrpcLog() {
#if FARCALL_GRPC_LOGS_TO_ABSEIL
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      if (entry.log_severity() < absl::LogSeverity::kError) return;
      LogSparingly(Level::kWarning, "grpc", {{"message", Cat(entry.text_message())}});
    }
  };
  static auto* const sink = new Sink;  // gRPC's threads may outlive main.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink);
#else
  gpr_set_log_function([](gpr_log_func_args* entry) {
    if (entry->severity != GPR_LOG_SEVERITY_ERROR) return;
    LogSparingly(Level::kWarning, "grpc", {{"message", entry->message}});
  });
#endif
}

}  // namespace farcall::server
