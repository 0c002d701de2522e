#include "server/worker/gateway_link.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "common/wire/codec.h"

namespace farcall::server {
namespace {

bool in_forked_child = false;

}  // namespace

GatewayLink::GatewayLink(ipc::Control& control, Fd doorbell, Duration poll)
    : control_(control),
      channel_(control.worker, control.gateway, std::move(doorbell)),
      poll_(poll) {
  pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
}

void GatewayLink::Receive(ipc::Task& task, std::string& data) {
  if (set_aside_.empty()) {
    Read(task, data);
  } else {
    std::tie(task, data) = std::move(set_aside_.front());
    set_aside_.pop_front();
  }
  const PlainLock lock(&mutex_);
  in_task_ = true;
}

void GatewayLink::Begin() {
  if (!control_.gate.Pass(tasks_begun_++)) _exit(EXIT_FAILURE);
}

void GatewayLink::Answer(const ipc::Answer& answer, std::string_view data) {
  // A function that forks may return twice. Only the parent goes on to serve.
  if (in_forked_child) _exit(EXIT_SUCCESS);
  const PlainLock lock(&mutex_);
  in_task_ = false;
  Write(answer, data);
}

absl::StatusOr<ipc::Grant> GatewayLink::Ask(const ipc::Answer& need) {
  if (in_forked_child) {
    return Failure(ErrorKind::kUnsupported, "a forked child cannot make tensors or find modules");
  }
  const PlainLock lock(&mutex_);
  if (!in_task_) {
    return Failure(ErrorKind::kUnsupported, "tensors and modules can be had only during a call");
  }
  Write(need, {});
  while (true) {
    ipc::Task task;
    std::string data;
    Read(task, data);
    if (task.grant().has_error()) return wire::Decode(task.grant().error());
    if (task.has_grant()) return task.grant();
    set_aside_.emplace_back(std::move(task), std::move(data));
  }
}

void GatewayLink::Read(ipc::Task& task, std::string& data) {
  for (std::string_view borrowed;; Wait()) {
    const absl::StatusOr<bool> whole = channel_.Next(task, borrowed);
    if (!whole.ok()) _exit(EXIT_FAILURE);
    if (!*whole) continue;
    data = std::string(borrowed);
    return;
  }
}

void GatewayLink::Write(const ipc::Answer& answer, std::string_view data) {
  channel_.Queue(answer, data);
  channel_.Push();
  while (!channel_.pushed_all()) Wait();
}

// Returns when bytes may have moved, in either direction.
void GatewayLink::Wait() {
  const auto move = [&] { return channel_.Push() || channel_.Pull(); };
  if (move()) return;
  if (channel_.PollFor(poll_.next(), move)) return poll_.OnPolled();
  const Clock::time_point began = Clock::now();
  pollfd doorbell = {channel_.doorbell(), POLLIN};
  if (channel_.BeginSleep()) poll(&doorbell, 1, -1);
  if (!channel_.EndSleep()) _exit(EXIT_SUCCESS);
  poll_.OnSlept(Clock::now() - began);
  move();
}

}  // namespace farcall::server
