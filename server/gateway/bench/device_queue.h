// Gives the device to one benchmark at a time, in the order that they asked.
//
// Ordinary calls share the device and need no turn. During a turn, every other session's workers
// are stopped, its thread waits in Seat::Pass, and its clock stands still. Between two turns those
// sessions get as long as the last turn took, if they have work to do.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_DEVICE_QUEUE_H_
#define FARCALL_SERVER_GATEWAY_BENCH_DEVICE_QUEUE_H_

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/posix/process.h"
#include "common/wire/stream.h"

namespace farcall::server {

// It is thread-safe, and must outlive its seats.
class DeviceQueue {
 public:
  class Seat;

  // A benchmark gives up its turn after this long, between samples, if anyone is waiting.
  static constexpr std::chrono::seconds kSlice{1};
  // After this long the turn is taken from it, so that a hung function cannot hold everyone up.
  static constexpr std::chrono::seconds kLongestTurn{10};

  // The benchmarks that wait for a turn.
  size_t length() {
    const std::lock_guard lock(mutex_);
    return line_.size();
  }

 private:
  // These need the mutex.
  void BeginTurn(Seat& seat);
  void EndTurn();
  std::optional<Clock::time_point> EndOfTurn();
  bool OthersAtWork(const Seat& seat);

  std::mutex mutex_;
  std::vector<Seat*> seats_;
  std::deque<Seat*> line_;
  Clock::time_point turn_began_;
  Clock::time_point open_until_;  // Ordinary work may delay the next turn until then.
  // Every operation reads these, so they can be read without the mutex.
  std::atomic<Seat*> holder_ = nullptr;
  std::atomic<int64_t> held_ns_ = 0;  // By all the turns that have ended.
};

// One session's place. It is for that session's thread.
class DeviceQueue::Seat {
 public:
  // Sleeps until the time given or until `wake` is called. A failure ends the wait.
  using Sleep = absl::FunctionRef<absl::Status(Clock::time_point)>;

  // `wake` is called from any thread.
  Seat(DeviceQueue& queue, std::function<void()> wake);
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ~Seat();

  // Has `worker` stopped during others' turns, for as long as the token lives.
  std::shared_ptr<void> Enroll(const Process& worker);
  // Whether the session has operations to run.
  void set_busy(bool busy);

  // Waits while another session has the device.
  absl::Status Pass(Sleep sleep) {
    const Seat* holder = queue_.holder_;
    return holder == nullptr || holder == this ? absl::OkStatus() : AwaitOpening(sleep);
  }
  // A clock that stands still during others' turns.
  Clock::time_point Now() const { return Clock::now() - Duration(queue_.held_ns_ - own_ns_); }

  absl::Status Acquire(Sleep sleep);
  // Does nothing if the turn has been taken away.
  void Release();
  bool holds() const { return queue_.holder_ == this; }
  // Whether the slice is over and someone is waiting.
  bool ShouldYield();

 private:
  friend class DeviceQueue;

  absl::Status AwaitOpening(Sleep sleep);
  std::optional<Clock::time_point> TryAcquire();
  void SignalWorkers(int signal) const;

  DeviceQueue& queue_;
  const std::function<void()> wake_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> busy_lately_ = false;
  std::atomic<int64_t> own_ns_ = 0;
  // The queue's mutex guards these.
  std::vector<const Process*> workers_;
  bool in_line_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_DEVICE_QUEUE_H_
