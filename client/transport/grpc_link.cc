// Link, over gRPC's asynchronous API.
#include <atomic>

#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "absl/strings/match.h"
#include "client/transport/grpc_sockets.h"
#include "client/transport/link.h"
#include "common/wire/grpc_message.h"
#include "common/wire/polling.h"
#include "farcall/v1/service.grpc.pb.h"

namespace farcall::client {
namespace {

constexpr std::chrono::seconds kCancelTimeout{10};
// How long gRPC gets to finish its writes by itself, once the stream has ended.
constexpr std::chrono::milliseconds kLastWriteTime{100};
// A sleep that is longer than was asked for by more than this was one of a stopped process.
constexpr std::chrono::milliseconds kMostOversleep{5};

std::shared_ptr<grpc::Channel> OpenChannel(const wire::Address& address,
                                           const Credentials& credentials,
                                           std::chrono::milliseconds keepalive,
                                           const std::shared_ptr<ChannelSockets>& sockets) {
  grpc::ChannelArguments arguments;
  ChannelSockets::Watch(sockets, arguments);
  for (const auto& [name, value] : wire::ChannelSettings(keepalive)) {
    arguments.SetInt(name, value);
  }
  // A retry would run operations twice, and gRPC would keep every message for it.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // The connection is this session's alone, so it closes when the session does.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (!credentials.authority) {
    // $http_proxy would take a token that is meant for loopback off this machine.
    if (!credentials.token.empty()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel(address.ToTarget(), grpc::InsecureChannelCredentials(),
                                     arguments);
  }
  grpc::SslCredentialsOptions tls = {.pem_root_certs = *credentials.authority};
  if (credentials.own) {
    tls.pem_private_key = credentials.own->key;
    tls.pem_cert_chain = credentials.own->certificates;
  }
  return grpc::CreateCustomChannel(address.ToTarget(), grpc::SslCredentials(tls), arguments);
}

// gRPC gives one code to every failure to connect, so only its words tell them apart.
absl::Status FailureToConnect(const wire::Address& server, const Credentials& credentials,
                              const std::string& why) {
  const std::string address = server.ToString();
  if (absl::StrContains(why, "is not in peer certificate")) {
    return Failure(ErrorKind::kRefused, "the certificate of ", address, " is for another host ",
                   "name; connect by that name, or certify this one with farcall keygen --host");
  }
  if (absl::StrContains(why, "certificate verify failed") ||
      absl::StrContains(why, "CERTIFICATE_VERIFY_FAILED")) {
    return Failure(ErrorKind::kRefused, "the certificate of ", address,
                   " is not trusted: ", (credentials.folder / credentials::kAuthorityFile).string(),
                   " did not sign it, or it is not valid at this machine's date");
  }
  const char* question = "is farcall-server running there?";
  if (credentials.authority && absl::StrContains(why, "andshake")) {
    question = "does it use TLS, as these credentials require?";
  } else if (!credentials.authority && (absl::StrContains(why, "Socket closed") ||
                                        absl::StrContains(why, "Connection reset"))) {
    question =
        "it hung up. If it uses TLS, give credentials; if not, it may be out of descriptors, which "
        "its log would say";
  }
  return Failure(ErrorKind::kUnavailable, "cannot reach a server at ", address, "; ", question,
                 " (", why, ")");
}

class GrpcLink final : public Link {
 public:
  GrpcLink(wire::Address server, Credentials credentials, wire::Loans& loans,
           std::chrono::milliseconds keepalive)
      : server_(std::move(server)),
        credentials_(std::move(credentials)),
        loans_(loans),
        longest_block_(2 * keepalive),
        channel_(OpenChannel(server_, credentials_, keepalive, sockets_)) {
    AddToken(context_);
    stream_ = grpc::GenericStub(channel_).PrepareCall(
        &context_, Cat("/", v1::Farcall::service_full_name(), "/Session"), &queue_);
    stream_->StartCall(Begin(writing_));
  }

  ~GrpcLink() override {
    if (cancelling_) cancel_->context.TryCancel();
    queue_.Shutdown();
    const gpr_timespec slice = gpr_time_from_millis(kLastWriteTime.count(), GPR_TIMESPAN);
    void* tag = nullptr;
    for (bool ok = false;;) {
      const grpc::CompletionQueue::NextStatus next = queue_.AsyncNext(&tag, &ok, slice);
      if (next == grpc::CompletionQueue::SHUTDOWN) break;
      if (next == grpc::CompletionQueue::TIMEOUT) sockets_->ShutDown();
    }
    if (loans_ != 0 || sockets_->IsFull()) sockets_->ShutDown();
  }

  Event Next(Duration poll, Duration sleep) override {
    if (!reading_ && !finished_) stream_->Read(&incoming_, Begin(reading_));
    void* tag = nullptr;
    bool ok = false;
    const auto next = [&](auto deadline) {
      return queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT;
    };
    // gRPC rounds any other deadline up to a millisecond, even one of no time.
    const gpr_timespec at_once = gpr_inf_past(GPR_CLOCK_MONOTONIC);
    if (!wire::PollFor(poll, [&] { return next(at_once); })) {
      const Clock::time_point began = Clock::now();
      if (!next(sleep == Duration::zero() ? at_once
                                          : gpr_time_from_nanos(sleep.count(), GPR_TIMESPAN))) {
        if (sleep != Duration::zero())
          NoteSilence(std::min<Duration>(Clock::now() - began, sleep + kMostOversleep));
        return Event::kNone;
      }
    }
    if (tag != &waking_) blocked_for_ = cancel_ignored_for_ = Duration::zero();
    // A server that cannot be told will not answer either.
    if (tag == &cancelling_ && !cancel_->status.ok()) {
      gave_up_ |= cancel_->status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
      Abort();
    }
    *static_cast<std::atomic<bool>*>(tag) = false;
    if (tag == &reading_ && ok) return Event::kReceived;
    if (tag == &reading_) {
      // The status comes once reading has failed, whichever end stopped the stream.
      finished_ = true;
      stream_->Finish(&status_, Begin(finishing_));
    }
    if (!finished_) return tag == &writing_ && ok ? Event::kWritable : Event::kNone;
    return finishing_ ? Event::kNone : Event::kEnded;
  }

  wire::Received Take(v1::Response& response, wire::DataSink sink) override {
    grpc::ByteBuffer message;
    message.Swap(&incoming_);
    if (wire::ReadsAhead(message)) stream_->Read(&incoming_, Begin(reading_));
    answered_ = true;
    return wire::Unpack(message, response, sink);
  }

  absl::Status ending() const override {
    if (gave_up_ || absl::StrContains(status_.error_message(), "keepalive watchdog")) {
      return Failure(ErrorKind::kUnavailable, "the session with ", address_,
                     " has ended: the server does not answer; it may be stopped, or cut off");
    }
    const std::string& why = status_.error_message();
    switch (status_.error_code()) {
      case grpc::StatusCode::RESOURCE_EXHAUSTED:
        return Failure(ErrorKind::kOverQuota, address_, ": ", why);
      case grpc::StatusCode::UNAUTHENTICATED:
      case grpc::StatusCode::PERMISSION_DENIED:
        return Failure(ErrorKind::kRefused, address_, ": ", why);
      case grpc::StatusCode::UNIMPLEMENTED:
        return Failure(ErrorKind::kRefused, address_, " cannot serve this client: ",
                       why.empty() ? "it is not a Farcall server" : why);
      default:
        if (answered_) {
          return Failure(ErrorKind::kUnavailable, "the session with ", address_,
                         " has ended: ", why);
        }
        if (why.starts_with("the server ")) {
          return Failure(ErrorKind::kUnavailable, address_, ": ", why);  // Its own words.
        }
        return FailureToConnect(server_, credentials_, why);
    }
  }

  void Write(std::string_view serialised_request) override {
    stream_->Write(wire::CopyToBuffer(serialised_request), Begin(writing_));
  }

  void WriteChunk(std::string_view borrowed) override {
    stream_->Write(wire::LendAsChunk(borrowed, loans_), Begin(writing_));
  }

  void Wake() override {
    if (!waking_) alarm_.Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), Begin(waking_));
  }

  void Abort() override {
    aborted_ = true;
    context_.TryCancel();
  }

  void StartCancel(const std::string& secret, uint64_t through_id, Duration patience) override {
    cancel_ = std::make_unique<CancelCall>();
    cancel_->patience = patience;
    AddToken(cancel_->context);
    cancel_->context.set_deadline(std::chrono::system_clock::now() + kCancelTimeout);
    v1::CancelRequest request;
    request.set_secret(secret);
    request.set_through_id(through_id);
    cancel_->reader =
        v1::Farcall::NewStub(channel_)->AsyncCancel(&cancel_->context, request, &queue_);
    cancel_->reader->Finish(&cancel_->response, &cancel_->status, Begin(cancelling_));
  }

  bool cancelling() const override { return cancelling_; }
  int port() const override { return sockets_->Port(); }

 private:
  // One Cancel RPC.
  struct CancelCall {
    grpc::ClientContext context;
    Duration patience;
    std::unique_ptr<grpc::ClientAsyncResponseReader<v1::CancelResponse>> reader;
    v1::CancelResponse response;
    grpc::Status status;
  };

  // Counts the time that was slept, and not the clock's, which goes on while this process is
  // stopped.
  void NoteSilence(Duration slept) {
    blocked_for_ = sockets_->IsFull() ? blocked_for_ + slept : Duration::zero();
    cancel_ignored_for_ = cancelling_ ? cancel_ignored_for_ + slept : Duration::zero();
    const bool is_dead =
        blocked_for_ >= longest_block_ ||
        (cancelling_ && std::max(blocked_for_, cancel_ignored_for_) >= cancel_->patience);
    gave_up_ |= is_dead;
    if (is_dead) Abort();
    if (is_dead || (aborted_ && blocked_for_ != Duration::zero())) sockets_->ShutDown();
  }

  // A tag is the flag that says that its operation is in flight.
  static void* Begin(std::atomic<bool>& in_flight) {
    in_flight = true;
    return &in_flight;
  }

  void AddToken(grpc::ClientContext& context) const {
    if (credentials_.token.empty()) return;
    context.AddMetadata(credentials::kTokenHeader, credentials::kTokenPrefix + credentials_.token);
  }

  const wire::Address server_;
  const std::string address_ = server_.ToString();
  const Credentials credentials_;
  wire::Loans& loans_;
  const Duration longest_block_;  // What gRPC gives a blocked TCP socket on Linux.
  const std::shared_ptr<ChannelSockets> sockets_ = std::make_shared<ChannelSockets>();
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::Alarm alarm_;
  grpc::ByteBuffer incoming_;
  grpc::Status status_;
  std::atomic<bool> reading_ = false;
  std::atomic<bool> writing_ = false;
  std::atomic<bool> waking_ = false;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> cancelling_ = false;
  std::atomic<bool> aborted_ = false;
  std::unique_ptr<CancelCall> cancel_;  // It is replaced only while `cancelling_` is false.

  // These belong to the thread that calls Next.
  Duration blocked_for_{0};
  Duration cancel_ignored_for_{0};
  bool gave_up_ = false;
  bool answered_ = false;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Link> Link::Open(const wire::Address& address, const Credentials& credentials,
                                 wire::Loans& loans, std::chrono::milliseconds keepalive) {
  return std::make_unique<GrpcLink>(address, credentials, loans, keepalive);
}

}  // namespace farcall::client
