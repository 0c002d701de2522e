// Channel and Stream, over gRPC's asynchronous API. No thread polls but the one that reads, so an
// idle channel takes no messages away from a session's thread.
#include <string_view>

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "common/pool/stream.h"
#include "common/wire/grpc_message.h"

namespace farcall::etcd {
namespace {

constexpr int kLargestListing = 64 << 20;

class GrpcEtcdStream final : public Stream {
 public:
  GrpcEtcdStream(const std::shared_ptr<grpc::Channel>& channel, std::string_view method,
                 const std::string& token, const std::string& request)
      : request_(wire::CopyToBuffer(request)), stays_open_(method.starts_with("Watch/")) {
    // A member that is cut off from the others then says so, where it would have gone silent.
    context_.AddMetadata("hasleader", "true");
    if (!token.empty()) context_.AddMetadata("token", token);
    call_ =
        grpc::GenericStub(channel).PrepareCall(&context_, Cat("/etcdserverpb.", method), &queue_);
    call_->StartCall(this);
  }

  ~GrpcEtcdStream() override {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  // One operation is in flight at a time, and `phase_` says which.
  absl::StatusOr<bool> Read(Duration time, std::string& message) override {
    const gpr_timespec deadline =
        gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(time.count(), GPR_TIMESPAN));
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) {
      if (phase_ == Phase::kFinishing) {
        if (status_.ok()) return absl::UnavailableError("it ended the call");
        return absl::Status(static_cast<absl::StatusCode>(status_.error_code()),
                            status_.error_message());
      }
      if (!ok) {
        phase_ = Phase::kFinishing;
        call_->Finish(&status_, this);
      } else if (phase_ == Phase::kStarting) {
        phase_ = Phase::kWriting;
        stays_open_ ? call_->Write(request_, this) : call_->WriteLast(request_, {}, this);
      } else {
        grpc::Slice bytes;
        const bool received = std::exchange(phase_, Phase::kReading) == Phase::kReading &&
                              incoming_.DumpToSingleSlice(&bytes).ok();
        incoming_.Clear();
        call_->Read(&incoming_, this);
        if (!received) continue;
        message.assign(bytes.begin(), bytes.end());
        return true;
      }
    }
    return false;
  }

 private:
  enum class Phase { kStarting, kWriting, kReading, kFinishing };

  const grpc::ByteBuffer request_;
  const bool stays_open_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  grpc::ByteBuffer incoming_;
  grpc::Status status_;
  Phase phase_ = Phase::kStarting;
};

class GrpcEtcdChannel final : public Channel {
 public:
  explicit GrpcEtcdChannel(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {}

  std::unique_ptr<Stream> Start(const char* method, const std::string& token,
                                const std::string& request) override {
    return std::make_unique<GrpcEtcdStream>(channel_, method, token, request);
  }

 private:
  const std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace

std::unique_ptr<Channel> Channel::Open(const wire::Address& member, const Access& access) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestListing);
  // A new channel must dial at once, and not inherit an earlier one's back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // $http_proxy would take a password that is meant for loopback off this machine.
  if (!access.tls && !access.password.empty()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::SslCredentialsOptions tls = {.pem_root_certs = access.authority.value_or("")};
  if (access.own) {
    tls.pem_private_key = access.own->key;
    tls.pem_cert_chain = access.own->certificates;
  }
  return std::make_unique<GrpcEtcdChannel>(grpc::CreateCustomChannel(
      member.ToTarget(),
      access.tls ? grpc::SslCredentials(tls) : grpc::InsecureChannelCredentials(), arguments));
}

}  // namespace farcall::etcd
