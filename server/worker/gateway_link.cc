#include "server/worker/gateway_link.h"

#include <poll.h>
#include <unistd.h>

#include "common/wire/codec.h"

namespace farcall::server {

void GatewayLink::Receive(ipc::Task& task, std::string& data) {
  if (set_aside_.empty()) {
    Read(task, data);
  } else {
    std::tie(task, data) = std::move(set_aside_.front());
    set_aside_.pop_front();
  }
  const std::lock_guard lock(mutex_);
  in_task_ = true;
  ++control_.tasks_started;
}

void GatewayLink::Answer(const ipc::Answer& answer, std::string_view data) {
  const std::lock_guard lock(mutex_);
  in_task_ = false;
  Write(answer, data);
}

absl::StatusOr<ipc::Grant> GatewayLink::Ask(const ipc::Answer& need) {
  const std::lock_guard lock(mutex_);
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
  if (move() || wire::PollFor(poll_, move)) return;
  pollfd doorbell = {channel_.doorbell(), POLLIN};
  if (channel_.BeginSleep()) poll(&doorbell, 1, -1);
  if (!channel_.EndSleep()) _exit(EXIT_SUCCESS);
  move();
}

}  // namespace farcall::server
