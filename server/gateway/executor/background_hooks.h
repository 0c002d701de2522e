// Keeps the workers that belong to no session out of the way of benchmarks.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_BACKGROUND_HOOKS_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_BACKGROUND_HOOKS_H_

#include <sys/eventfd.h>

#include <atomic>

#include "common/posix/file.h"
#include "server/gateway/executor/session_hooks.h"

namespace farcall::server {

// A worker that is attached to one is stopped during every benchmark's turn, as a session's is.
// Whoever makes it owns it, and calls it from one thread. Only Cancel may come from another.
class BackgroundHooks final : public ScheduledHooks {
 public:
  explicit BackgroundHooks(DeviceScheduler& scheduler)
      : ScheduledHooks(scheduler, [this] { Wake(); }) {}

  // Fails the wait that is going on, and all later ones. Any thread may call it.
  void Cancel() {
    cancelled_ = true;
    Wake();
  }

  int alarm() const override { return alarm_.get(); }

 private:
  void Wake() { eventfd_write(alarm_.get(), 1); }
  absl::Status Cancellation(uint64_t /*operation*/) const override {
    return cancelled_ ? Failure(ErrorKind::kCancelled, "the server is stopping") : absl::OkStatus();
  }

  const Fd alarm_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> cancelled_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_BACKGROUND_HOOKS_H_
