// The worker's end of the channel to its gateway.
#ifndef FARCALL_SERVER_WORKER_GATEWAY_LINK_H_
#define FARCALL_SERVER_WORKER_GATEWAY_LINK_H_

#include <deque>
#include <string>
#include <string_view>

#include "common/posix/threads.h"
#include "common/wire/stream.h"
#include "server/ipc/channel.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// The worker's main function owns it. When the gateway has gone, any method ends the process.
class GatewayLink {
 public:
  GatewayLink(ipc::Control& control, Fd doorbell, Duration poll);

  // For the main thread: each task is received, begun, and then answered.
  void Receive(ipc::Task& task, std::string& data);
  void Begin();
  void Answer(const ipc::Answer& answer, std::string_view data = {});

  // For any thread, during a task: sends an answer that has a `need`, and waits for the grant.
  absl::StatusOr<ipc::Grant> Ask(const ipc::Answer& need);

 private:
  void Read(ipc::Task& task, std::string& data);
  void Write(const ipc::Answer& answer, std::string_view data);
  void Wait();

  ipc::Control& control_;
  ipc::Channel channel_;
  wire::PollBudget poll_;
  uint64_t tasks_begun_ = 0;
  // Tasks that came ahead of a grant.
  std::deque<std::pair<ipc::Task, std::string>> set_aside_;
  // Between tasks the main thread has the channel to itself. During one, this guards it.
  PlainMutex mutex_;
  bool in_task_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_GATEWAY_LINK_H_
