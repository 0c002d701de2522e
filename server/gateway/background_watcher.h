// Keeps the workers that belong to no session out of the way of benchmarks.
#ifndef FARCALL_SERVER_GATEWAY_BACKGROUND_WATCHER_H_
#define FARCALL_SERVER_GATEWAY_BACKGROUND_WATCHER_H_

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>

#include "server/gateway/bench/device_queue.h"
#include "server/gateway/worker_process.h"

namespace farcall::server {

// A worker that is attached to one is stopped during every benchmark's turn, as a session's is.
// Whoever makes it owns it, and calls it from one thread, but for Cancel.
class BackgroundWatcher final : public Watcher {
 public:
  explicit BackgroundWatcher(DeviceQueue& queue) : seat_(queue, [this] { Wake(); }) {}

  // While it is busy, a long benchmark gives way to it between samples.
  DeviceQueue::Seat& seat() { return seat_; }

  // Fails the wait that is going on, and all later ones. Any thread may call it.
  void Cancel() {
    cancelled_ = true;
    Wake();
  }

  absl::Status Interruption(uint64_t /*operation*/) override {
    FARCALL_RETURN_IF_ERROR(Cancellation());
    return seat_.Pass([this](Clock::time_point until) {
      const auto wait = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
      pollfd woken = {alarm(), POLLIN};
      poll(&woken, 1, static_cast<int>(std::max<int64_t>(wait.count(), 0)));
      eventfd_t ignored = 0;
      eventfd_read(alarm(), &ignored);
      return Cancellation();
    });
  }
  int alarm() const override { return alarm_.get(); }
  Clock::time_point Now() const override { return seat_.Now(); }
  std::shared_ptr<void> Enroll(const Process& worker) override { return seat_.Enroll(worker); }

 private:
  void Wake() { eventfd_write(alarm_.get(), 1); }
  absl::Status Cancellation() const {
    return cancelled_ ? Failure(ErrorKind::kCancelled, "the server is stopping") : absl::OkStatus();
  }

  const Fd alarm_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> cancelled_ = false;
  DeviceQueue::Seat seat_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BACKGROUND_WATCHER_H_
