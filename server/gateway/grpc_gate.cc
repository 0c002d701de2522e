#include "server/gateway/grpc_gate.h"

#include <grpc/support/log.h>
#if FARCALL_GRPC_LOGS_TO_ABSEIL
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#endif

#include "server/gateway/log.h"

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

}  // namespace

// Each stream of reflection takes a thread for as long as it is open, so no stranger gets one.
class GrpcGate::Guard final : public grpc::AuthMetadataProcessor {
 public:
  explicit Guard(GrpcGate& gate) : gate_(gate) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext* tls, OutputMetadata*,
                       OutputMetadata*) override {
    const std::string path = HeaderOf(headers, ":path");
    if (path.starts_with("/farcall.v1.Farcall/") || path.starts_with("/grpc.health.v1.Health/")) {
      return grpc::Status::OK;
    }
    return ToGrpc(gate_.Admit(headers, tls, "").status());
  }

 private:
  GrpcGate& gate_;
};

std::shared_ptr<grpc::ServerCredentials> GrpcGate::MakeCredentials() {
  if (!keeper_.key_pair()) return grpc::InsecureServerCredentials();
  // The Gatekeeper verifies a certificate, because a failed handshake cannot tell the client why,
  // and would shut out health probes.
  grpc::SslServerCredentialsOptions options(
      keeper_.wants_certificate() ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY
                                  : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_key_cert_pairs = {{keeper_.key_pair()->key, keeper_.key_pair()->certificates}};
  std::shared_ptr<grpc::ServerCredentials> tls = grpc::SslServerCredentials(options);
  tls->SetAuthMetadataProcessor(std::make_shared<Guard>(*this));
  return tls;
}

absl::StatusOr<Caller> GrpcGate::Admit(const grpc::ServerContext& context) {
  return Admit(context.client_metadata(), context.auth_context().get(), context.peer());
}

absl::StatusOr<Caller> GrpcGate::Admit(const Headers& headers, const grpc::AuthContext* tls,
                                       const std::string& address) {
  Proof proof = {.authorization = HeaderOf(headers, credentials::kTokenHeader),
                 .certificates = PropertyOf(tls, GRPC_X509_PEM_CERT_PROPERTY_NAME),
                 .common_name = PropertyOf(tls, GRPC_X509_CN_PROPERTY_NAME)};
  if (!proof.certificates.empty()) {
    proof.certificates += PropertyOf(tls, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME);
  }
  absl::StatusOr<Caller> caller = keeper_.Admit(proof);
  if (caller.ok()) {
    caller->address = address;
  } else {
    metrics_.refusals.Add();
    LogSparingly(Level::kWarning, "refused",
                 {{"address", address}, {"message", Cat(caller.status().message())}});
  }
  return caller;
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
