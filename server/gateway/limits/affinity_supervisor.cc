#include "server/gateway/limits/affinity_supervisor.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <vector>

#include "common/posix/descriptor_message.h"
#include "common/posix/threads.h"

namespace farcall::server {
namespace {

// The sandbox lets nothing leave a worker's process group, so the group tells what is the worker's
// own. The id is in a register, which the caller cannot change while it waits for the answer.
void AnswerAffinityCall(const Fd& listener) {
  seccomp_notif call = {};
  if (ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
  const auto target = static_cast<pid_t>(call.data.args[0]);
  const pid_t own_group = getpgid(static_cast<pid_t>(call.pid));
  const pid_t target_group = target == 0 ? own_group : getpgid(target);
  seccomp_notif_resp answer = {.id = call.id};
  if (target_group < 0) {
    answer.error = -ESRCH;
  } else if (target_group != own_group) {
    answer.error = -EPERM;
  } else {
    answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  }
  ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace

absl::StatusOr<std::unique_ptr<AffinitySupervisor>> AffinitySupervisor::Start() {
  FARCALL_ASSIGN_OR_RETURN(Pipe stop, Pipe::Create());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return ErrnoFailure("cannot make a socket for the workers");
  }
  std::unique_ptr<AffinitySupervisor> supervisor(
      new AffinitySupervisor(Fd(ends[0]), Fd(ends[1]), std::move(stop)));
  FARCALL_ASSIGN_OR_RETURN(supervisor->thread_,
                           StartThread([self = supervisor.get()] { self->Run(); }));
  return supervisor;
}

AffinitySupervisor::~AffinitySupervisor() {
  stop_.write_end = Fd();
  if (thread_.joinable()) thread_.join();
}

void AffinitySupervisor::Run() const {
  pthread_setname_np(pthread_self(), "affinity");
  std::vector<Fd> listeners;
  while (true) {
    std::vector<pollfd> watched = {{stop_.read_end.get(), POLLIN}, {own_end_.get(), POLLIN}};
    for (const Fd& listener : listeners) watched.push_back({listener.get(), POLLIN});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return;
    for (size_t i = 0; i < listeners.size(); ++i) {
      const int events = watched[i + 2].revents;
      if ((events & POLLIN) != 0) AnswerAffinityCall(listeners[i]);
      // All the processes that had this filter have gone.
      if ((events & POLLHUP) != 0) listeners[i] = Fd();
    }
    if (watched[1].revents != 0) {
      listeners.push_back(ReceiveDescriptor(own_end_.get()));
    }
    std::erase_if(listeners, [](const Fd& listener) { return !listener.valid(); });
  }
}

}  // namespace farcall::server
