#include "server/gateway/transport/grpc_server.h"

#include <unistd.h>

#include <list>
#include <thread>

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "common/posix/threads.h"
#include "common/wire/grpc_message.h"
#include "farcall/v1/service.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "server/gateway/base/log.h"
#include "server/gateway/session/lane_transport.h"
#include "server/gateway/session/session.h"
#include "server/gateway/transport/grpc_authenticator.h"
#include "server/gateway/transport/grpc_stream.h"
#include "server/gateway/transport/heap.h"
#include "server/gateway/transport/listener.h"

namespace farcall::server {
namespace {

namespace health = grpc::health::v1;

// The unary calls run on gRPC's own threads, so they answer whatever the sessions are doing.
class Service final : public v1::Farcall::WithRawMethod_Session<v1::Farcall::Service> {
 public:
  Service(Gateway& gateway, GrpcAuthenticator& authenticator)
      : gateway_(gateway), authenticator_(authenticator) {}

  grpc::Status GetInfo(grpc::ServerContext* context, const v1::GetInfoRequest*,
                       v1::ServerInfo* info) override {
    const absl::StatusOr<Caller> caller = authenticator_.Admit(*context);
    if (caller.ok()) *info = gateway_.info();
    return ToGrpc(caller.status());
  }

  grpc::Status Cancel(grpc::ServerContext* context, const v1::CancelRequest* request,
                      v1::CancelResponse*) override {
    const absl::StatusOr<Caller> caller = authenticator_.Admit(*context);
    if (!caller.ok()) return ToGrpc(caller.status());
    return ToGrpc(gateway_.sessions().Cancel(*caller, request->secret(), request->through_id()));
  }

 private:
  Gateway& gateway_;
  GrpcAuthenticator& authenticator_;
};

// gRPC's default health service brings threads that poll the network beside the Reactor, and then
// every message would change threads. Watch is left unimplemented, as the protocol allows.
class Health final : public health::Health::Service {
 public:
  explicit Health(Gateway& gateway) : gateway_(gateway) {}

  grpc::Status Check(grpc::ServerContext*, const health::HealthCheckRequest* request,
                     health::HealthCheckResponse* response) override {
    if (!request->service().empty() && request->service() != v1::Farcall::service_full_name()) {
      return {grpc::StatusCode::NOT_FOUND, "the server has no such service"};
    }
    response->set_status(gateway_.CanRunWork() ? health::HealthCheckResponse::SERVING
                                               : health::HealthCheckResponse::NOT_SERVING);
    return grpc::Status::OK;
  }

 private:
  Gateway& gateway_;
};

// Beyond one for each session, for streams that are being checked, refused or ended.
constexpr int64_t kSpareStreams = 100;
// A connection that has not spoken HTTP/2 by then gives its descriptor back.
constexpr int kHandshakeMs = 20'000;
// Longer than it takes to give up on a worker that will not die.
constexpr std::chrono::seconds kLongestStop{30};

int MostStreams(const Config& config) {
  return static_cast<int>(std::min<int64_t>(config.max_sessions + kSpareStreams, INT32_MAX));
}

void SetLimits(const Config& config, grpc::ServerBuilder& builder) {
  const auto keepalive = std::chrono::ceil<std::chrono::milliseconds>(config.keepalive);
  for (const auto& [name, value] :
       wire::ChannelSettings(keepalive, static_cast<int>(config.max_in_flight))) {
    builder.AddChannelArgument(name, value);
  }
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, MostStreams(config));
  // As this fills, gRPC narrows its windows. If that comes too late, it cancels a stream.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(config.max_total_in_flight));
}

// Gives each stream a thread of its own.
class Server final : public GrpcServer {
 public:
  Server(Gateway& gateway, Authenticator& authenticator, std::unique_ptr<Listener> listener)
      : gateway_(gateway),
        address_(listener->address()),
        authenticator_(authenticator, gateway.metrics()),
        service_(gateway, authenticator_),
        health_(gateway),
        listener_(std::move(listener)) {}

  ~Server() override {
    listener_.reset();
    if (server_ == nullptr) return;
    {
      const absl::MutexLock lock(&mutex_);
      stopping_ = true;
      changed_.NotifyAll();
    }
    // Shutdown would cut a stream before its client has heard why it ends.
    AwaitStreams(std::chrono::seconds(1), /*and_acceptor=*/false);
    server_->Shutdown(std::chrono::system_clock::now());
    if (!AwaitStreams(kLongestStop, /*and_acceptor=*/true)) {
      // A thread that is stuck in the kernel uses this object. Linux kills the workers.
      Log(Level::kError, "stuck", {{"message", "a session did not end, so the server exits"}});
      _exit(EXIT_FAILURE);
    }
    {
      const absl::MutexLock lock(&mutex_);
      if (last_ended_.joinable()) last_ended_.join();
    }
    queue_->Shutdown();
    reactor_->StepAside();
    reactor_thread_.joinable() ? reactor_thread_.join() : reactor_->Run();
  }

  absl::Status Start(bool checks_users) {
    // Never undone: if one of its threads has failed to start, gRPC's shutdown waits for it for
    // ever.
    grpc_init();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    SetLimits(gateway_.config(), builder);
    const auto add_acceptor = [&](std::shared_ptr<grpc::ServerCredentials> credentials) {
      return builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          std::move(credentials));
    };
    admitted_ = add_acceptor(authenticator_.MakeCredentials());
    if (checks_users) {
      others_ = add_acceptor(authenticator_.MakeRefusingCredentials(!address_.socket.empty()));
    }
    builder.RegisterService(&service_).RegisterService(&health_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return Failure(ErrorKind::kInternal, "gRPC's server did not start");
    reactor_.emplace(*queue_, gateway_.config().poll);
    FARCALL_ASSIGN_OR_RETURN(reactor_thread_, StartThread([this] { reactor_->Run(); }));
    {
      const absl::MutexLock lock(&mutex_);
      RequestStream();
    }
    return listener_->Start([this](const Fd& from, int connection) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters given;
      given.listener_fd = from.get();
      given.fd = connection;
      (authenticator_.AdmitsUserOf(connection) ? admitted_ : others_)->HandleNewConnection(&given);
    });
  }

  const wire::Address& address() const override { return address_; }

 private:
  // A stream, and the thread that serves it. One that is being refused has no thread.
  struct Served {
    std::unique_ptr<GrpcStream> stream;
    std::thread thread;
  };
  using Place = std::list<Served>::iterator;

  bool AwaitStreams(Duration longest, bool and_acceptor) {
    const Clock::time_point deadline = Clock::now() + longest;
    const absl::MutexLock lock(&mutex_);
    while (!streams_.empty() || (and_acceptor && accepting_)) {
      if (!changed_.WaitUntil(mutex_, deadline)) return false;
    }
    return true;
  }

  void RequestStream() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    accepting_ = true;
    next_ = std::make_unique<GrpcStream>(*reactor_, gateway_.metrics(),
                                         gateway_.config().max_idle_time);
    service_.RequestSession(next_->context(), next_->stream(), queue_.get(), queue_.get(),
                            &on_stream_);
  }

  void OnStream(bool ok) {
    const absl::MutexLock lock(&mutex_);
    accepting_ = ok;
    if (!ok) return changed_.NotifyAll();
    const auto place = streams_.insert(streams_.end(), {std::move(next_)});
    if (const absl::Status status = GiveThread(place); !status.ok()) {
      gateway_.metrics().turned_away.Add();
      LogSparingly(
          Level::kWarning, "refused",
          {{"address", place->stream->context()->peer()}, {"message", Cat(status.message())}});
      place->stream->Refuse(status, [this, place] { Forget(place); });
    }
    RequestStream();
  }

  absl::Status GiveThread(Place place) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (std::cmp_greater(streams_.size(), MostStreams(gateway_.config()))) {
      return Failure(ErrorKind::kOverQuota, "the server has far more streams than its limit on ",
                     "sessions (--max-sessions); try again later");
    }
    absl::StatusOr<std::thread> thread = StartThread([this, place] {
      Serve(*place->stream);
      place->stream.reset();
      Retire(place);
    });
    if (!thread.ok()) {
      return Failure(ErrorKind::kOverQuota, "the server ", thread.status().message(),
                     "; try again later");
    }
    place->thread = *std::move(thread);
    return absl::OkStatus();
  }

  void Serve(GrpcStream& stream) {
    absl::Status status;
    try {
      const absl::StatusOr<Caller> caller = authenticator_.Admit(*stream.context());
      status = caller.ok() ? stream.Begin() : caller.status();
      LaneTransport transport(stream, stream.context()->peer(), gateway_.config(),
                              gateway_.metrics());
      if (status.ok()) status = Session::Serve(gateway_, transport, *caller);
    } catch (const std::exception& error) {
      status = Failure(ErrorKind::kInternal, "the session failed: ", error.what());
    }
    stream.End(status);
  }

  // Each thread joins the one that ended before it, and the destructor joins the last.
  void Retire(Place own) {
    // A script's next session comes sooner than this, and wants the memory again.
    const Clock::time_point lull_end = Clock::now() + std::chrono::milliseconds(500);
    const absl::MutexLock lock(&mutex_);
    while (!stopping_ && streams_.size() == 1) {
      if (changed_.WaitUntil(mutex_, lull_end)) continue;
      if (streams_.size() == 1) GiveBackFreeMemory();
      break;
    }
    if (last_ended_.joinable()) last_ended_.join();
    last_ended_ = std::move(own->thread);
    streams_.erase(own);
    changed_.NotifyAll();
  }

  void Forget(Place refused) {
    const absl::MutexLock lock(&mutex_);
    streams_.erase(refused);
    changed_.NotifyAll();
  }

  Gateway& gateway_;
  const wire::Address address_;
  GrpcAuthenticator authenticator_;
  Service service_;
  Health health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  // For the connections of users who are admitted, and of those who are not.
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> admitted_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> others_;
  std::unique_ptr<Listener> listener_;
  std::optional<Reactor> reactor_;
  std::thread reactor_thread_;
  Completion on_stream_ = [this](bool ok) { OnStream(ok); };

  absl::Mutex mutex_;
  ConditionVariable changed_;
  std::unique_ptr<GrpcStream> next_ ABSL_GUARDED_BY(mutex_);
  bool accepting_ ABSL_GUARDED_BY(mutex_) = false;  // Whether gRPC has `next_`.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::list<Served> streams_ ABSL_GUARDED_BY(mutex_);
  std::thread last_ended_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(Gateway& gateway,
                                                              Authenticator& authenticator,
                                                              wire::Address address) {
  FARCALL_ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener,
                           Listener::Open(std::move(address), authenticator.admits_other_users(),
                                          2 * gateway.config().keepalive));
  auto server = std::make_unique<Server>(gateway, authenticator, std::move(listener));
  FARCALL_RETURN_IF_ERROR(server->Start(authenticator.checks_users()));
  return server;
}

}  // namespace farcall::server
