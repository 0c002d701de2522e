#include "server/gateway/grpc_server.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <list>
#include <thread>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "common/wire/grpc_message.h"
#include "farcall/v1/service.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "server/gateway/grpc_gate.h"
#include "server/gateway/grpc_stream.h"
#include "server/gateway/heap.h"
#include "server/gateway/session.h"

namespace farcall::server {
namespace {

namespace health = grpc::health::v1;

// The unary calls run on gRPC's own threads, so they answer whatever the sessions are doing.
class Service final : public v1::Farcall::WithRawMethod_Session<v1::Farcall::Service> {
 public:
  Service(Gateway& gateway, GrpcGate& gate) : gateway_(gateway), gate_(gate) {}

  grpc::Status GetInfo(grpc::ServerContext* context, const v1::GetInfoRequest*,
                       v1::ServerInfo* info) override {
    const absl::StatusOr<Caller> caller = gate_.Admit(*context);
    if (caller.ok()) *info = gateway_.info();
    return ToGrpc(caller.status());
  }

  grpc::Status Cancel(grpc::ServerContext* context, const v1::CancelRequest* request,
                      v1::CancelResponse*) override {
    const absl::StatusOr<Caller> caller = gate_.Admit(*context);
    if (!caller.ok()) return ToGrpc(caller.status());
    return ToGrpc(gateway_.roster().Cancel(*caller, request->secret(), request->through_id()));
  }

 private:
  Gateway& gateway_;
  GrpcGate& gate_;
};

// gRPC's default health service brings threads that poll the network beside the Reactor, and then
// every message would change threads. Watch is left unimplemented, as the protocol allows.
class Health final : public health::Health::Service {
 public:
  explicit Health(const Roster& roster) : roster_(roster) {}

  grpc::Status Check(grpc::ServerContext*, const health::HealthCheckRequest* request,
                     health::HealthCheckResponse* response) override {
    if (!request->service().empty() && request->service() != v1::Farcall::service_full_name()) {
      return {grpc::StatusCode::NOT_FOUND, "the server has no such service"};
    }
    response->set_status(roster_.closed() ? health::HealthCheckResponse::NOT_SERVING
                                          : health::HealthCheckResponse::SERVING);
    return grpc::Status::OK;
  }

 private:
  const Roster& roster_;
};

// gRPC replaces whatever socket it finds, which is right only for one that a dead server left.
bool IsListenedOn(const std::string& path) {
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address = {AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 ||
         errno == EAGAIN;
}

// Gives each stream a thread of its own.
class Server final : public GrpcServer {
 public:
  Server(Gateway& gateway, Gatekeeper& keeper, wire::Address address)
      : gateway_(gateway),
        address_(std::move(address)),
        gate_(keeper, gateway.metrics()),
        service_(gateway, gate_),
        health_(gateway.roster()) {}

  ~Server() override {
    if (server_ == nullptr) return;
    {
      // Shutdown would cut a stream before its client has heard why it ends.
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::seconds(1), [this] { return threads_.empty(); });
    }
    server_->Shutdown(std::chrono::system_clock::now());
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !accepting_ && threads_.empty(); });
    }
    if (last_ended_.joinable()) last_ended_.join();
    queue_->Shutdown();
    reactor_->StepAside();
    reactor_thread_.join();
  }

  absl::Status Listen() {
    if (!address_.socket.empty() && IsListenedOn(address_.socket)) {
      return Failure(ErrorKind::kUnavailable, "cannot listen on ", address_.ToString(),
                     ": it is in use");
    }
    wire::TuneProcess();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    const auto keepalive =
        std::chrono::ceil<std::chrono::milliseconds>(gateway_.config().keepalive);
    const auto window = static_cast<int>(gateway_.config().max_in_flight);
    for (const auto& [name, value] : wire::ChannelSettings(keepalive, window)) {
      builder.AddChannelArgument(name, value);
    }
    // A second server on the port must fail, not take half of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddListeningPort(address_.ToString(), gate_.MakeCredentials(), &address_.port);
    builder.RegisterService(&service_).RegisterService(&health_);
    queue_ = builder.AddCompletionQueue();
    const std::string asked_for = address_.ToString();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return Failure(ErrorKind::kUnavailable, "cannot listen on ", asked_for,
                     "; is it in use, or not an address of this machine?");
    }
    reactor_.emplace(*queue_, gateway_.config().poll);
    Accept();
    reactor_thread_ = std::thread([this] { reactor_->Run(); });
    return absl::OkStatus();
  }

  const wire::Address& address() const override { return address_; }

 private:
  void Accept() {
    next_ = std::make_unique<GrpcStream>(*reactor_, gateway_.metrics(),
                                         gateway_.config().max_idle_time);
    service_.RequestSession(next_->context(), next_->stream(), queue_.get(), queue_.get(),
                            &on_accepted_);
  }

  void OnAccepted(bool ok) {
    const std::lock_guard lock(mutex_);
    accepting_ = ok;
    if (!ok) return changed_.notify_all();
    const auto place = threads_.emplace(threads_.end());
    *place = std::thread([this, place, stream = std::move(next_)]() mutable {
      Serve(*stream);
      stream.reset();
      Retire(place);
    });
    Accept();
  }

  void Serve(GrpcStream& stream) {
    const absl::StatusOr<Caller> caller = gate_.Admit(*stream.context());
    absl::Status status = caller.ok() ? stream.Begin() : caller.status();
    try {
      if (status.ok()) status = Session::Serve(gateway_, stream, *caller);
    } catch (const std::exception& error) {
      status = Failure(ErrorKind::kInternal, "the session failed: ", error.what());
    }
    stream.End(status);
  }

  // Each thread joins the one that ended before it, and the destructor joins the last.
  void Retire(std::list<std::thread>::iterator own) {
    // A script's next session comes sooner than this, and wants the memory again.
    constexpr std::chrono::milliseconds kLull{500};
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kLull, [this] { return !accepting_ || threads_.size() > 1; })) {
      GiveBackFreeMemory();
    }
    if (last_ended_.joinable()) last_ended_.join();
    last_ended_ = std::move(*own);
    threads_.erase(own);
    changed_.notify_all();
  }

  Gateway& gateway_;
  wire::Address address_;
  GrpcGate gate_;
  Service service_;
  Health health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Reactor> reactor_;
  std::thread reactor_thread_;
  Completion on_accepted_ = [this](bool ok) { OnAccepted(ok); };
  std::unique_ptr<GrpcStream> next_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool accepting_ = true;
  std::list<std::thread> threads_;
  std::thread last_ended_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Gateway& gateway, Gatekeeper& keeper,
                                                              wire::Address address) {
  auto server = std::make_unique<Server>(gateway, keeper, std::move(address));
  FARCALL_RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace farcall::server
