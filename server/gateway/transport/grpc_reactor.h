// Delivers the events of gRPC's completion queue.
#ifndef FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_REACTOR_H_
#define FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_REACTOR_H_

#include <atomic>
#include <functional>

#include <grpcpp/completion_queue.h>

#include "common/posix/threads.h"
#include "common/wire/polling.h"

namespace farcall::server {

// Each tag on the queue points to one of these.
using Completion = std::function<void(bool ok)>;

// Drives the server's one completion queue, and with it all of gRPC's reading and writing.
//
// Handing a message from a network thread to a session's thread would cost more than the rest of an
// empty call. So a session that expects a message drives the queue itself, for a moment, and the
// background thread stays out of the way for as long as some session keeps doing so.
//
// The GrpcServer owns it, and any thread may call it.
class Reactor {
 public:
  Reactor(grpc::CompletionQueue& queue, Duration poll) : queue_(queue), poll_(poll) {}

  // The background thread. Returns when the queue has been shut down.
  void Run();

  // Drives the queue until `done`, or for `budget`. One thread polls at once, however many
  // sessions there are: for the others this is false straight away.
  bool PollUntil(absl::FunctionRef<bool()> done, Duration budget);
  // The owner's setting.
  Duration usual_poll() const { return poll_; }
  // Hands the queue back to the background thread now.
  void StepAside();

 private:
  grpc::CompletionQueue& queue_;
  const Duration poll_;
  std::atomic<bool> polling_ = false;
  std::atomic<bool> polled_lately_ = false;
  absl::Mutex mutex_;  // Keeps a notification from falling between a look and a wait.
  ConditionVariable wanted_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_REACTOR_H_
