// A session's Transport over gRPC's asynchronous API.
#ifndef FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_STREAM_H_
#define FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_STREAM_H_

#include <atomic>
#include <functional>
#include <memory>

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include "common/posix/file.h"
#include "common/posix/threads.h"
#include "server/gateway/base/metrics.h"
#include "server/gateway/session/transport.h"
#include "server/gateway/transport/grpc_reactor.h"

namespace farcall::server {

// One client's stream. The GrpcServer makes it, and gives it to the session's thread. Transport
// says which methods other threads may call.
class GrpcStream final : public Transport {
 public:
  // A client that neither sends nor reads for `max_idle_time`, while it is waited for, is dropped.
  GrpcStream(Reactor& reactor, Metrics& metrics, Duration max_idle_time);

  // For asking gRPC for a stream.
  grpc::ServerContext* context() { return &call_->context; }
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>* stream() {
    return &call_->stream;
  }

  // Begin comes once gRPC has given the stream. After End, gRPC has no more use of this object.
  absl::Status Begin();
  void End(const absl::Status& status);
  // Takes the place of both, for a stream that gets no thread, and does not wait. `done` is called
  // once gRPC has no more use of this object, and may destroy it.
  void Refuse(const absl::Status& why, std::function<void()> done);

  wire::Received Read(v1::Request& request, wire::DataSink sink) override;
  void Write(std::string_view serialised_response) override;
  void WriteChunk(std::string_view bytes) override;
  void AwaitWrites() override;
  void StepAside() override { reactor_.StepAside(); }
  bool broken() const override { return !ended_.pending || !write_.ok || stopped_; }
  int alarm() const override { return alarm_.get(); }
  void Wake() override;
  void Stop(const absl::Status& why) override;

 private:
  // One kind of operation, of which gRPC allows one at a time.
  struct Slot {
    std::atomic<bool> pending = false;
    std::atomic<bool> ok = true;
    Completion completion;
  };

  struct Call {
    grpc::ServerContext context;
    grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{&context};
  };

  static void* Start(Slot& slot);
  void OnCompleted(Slot& slot, bool ok);
  bool AwaitUnlessIdle(const Slot& slot, bool unless_stopped = false);
  void Await(const Slot& slot);
  void Write(const grpc::ByteBuffer& message);

  Reactor& reactor_;
  Metrics& metrics_;
  const Duration max_idle_time_;
  wire::PollBudget read_poll_{reactor_.usual_poll()};
  wire::Loans loans_ = 0;
  std::unique_ptr<Call> call_ = std::make_unique<Call>();  // Null after End.
  grpc::ByteBuffer incoming_;
  bool reading_ahead_ = false;
  Fd alarm_;  // Begin sets it, under the mutex.
  // Held to change a slot or `stopped_`, which can be read without it.
  absl::Mutex mutex_;
  ConditionVariable completed_;
  std::function<void()> on_refused_ ABSL_GUARDED_BY(mutex_);
  Slot read_;
  Slot write_;
  Slot ended_;
  std::atomic<bool> stopped_ = false;
  absl::Status stop_reason_;  // It is set once, before `stopped_`.
  Clock::time_point stop_time_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_STREAM_H_
