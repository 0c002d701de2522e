// Gives each device to one benchmark at a time, in the order that they asked.
//
// A turn is a span of time in which one benchmark has a device to itself. Ordinary calls share a
// device and need no turn. During a turn, each other session that uses the device has its workers
// stopped, its thread waits in Participant::Pass, and its clock stands still. Every session uses
// the CPU. Between two turns those sessions get as long as the last turn took, if they have work to
// do.
//
// On a private server a turn also needs the MachineLock, so that two such servers never time at
// once.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_DEVICE_SCHEDULER_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_DEVICE_SCHEDULER_H_

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "common/posix/process.h"
#include "common/wire/stream.h"
#include "farcall/dtype.h"
#include "server/gateway/executor/machine_lock.h"

namespace farcall::server {

// The Gateway owns it, and any thread may call it. It must outlive its participants.
class DeviceScheduler {
 public:
  class Participant;

  // A benchmark gives up its turn after this long, between samples, if anyone is waiting.
  static constexpr std::chrono::seconds kSlice{1};
  // After this long the turn is taken from it, so that a hung function cannot hold everyone up.
  static constexpr std::chrono::seconds kLongestTurn{10};

  // From now on, turns alternate with those of other processes that use this name.
  void ShareMachine(std::string lock_name) {
    const absl::MutexLock lock(&mutex_);
    machine_.emplace(std::move(lock_name));
  }

  // The number of benchmarks that wait for a turn.
  size_t length() {
    const absl::MutexLock lock(&mutex_);
    return line_.size();
  }

  // Whether a benchmark has its turn now, on any device.
  bool in_use() {
    const absl::MutexLock lock(&mutex_);
    return !holders_.empty();
  }

 private:
  void EndTurn(Participant& holder) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StopAndResume() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<Clock::time_point> EndOfTurns(
      absl::FunctionRef<bool(const Participant&)> in_the_way) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool OthersAtWork(const Participant& participant) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  std::vector<Participant*> participants_ ABSL_GUARDED_BY(mutex_);
  std::deque<Participant*> line_ ABSL_GUARDED_BY(mutex_);
  std::vector<Participant*> holders_ ABSL_GUARDED_BY(mutex_);
  // By device. Ordinary work may delay its next turn until then.
  std::map<std::string, Clock::time_point> open_until_ ABSL_GUARDED_BY(mutex_);
  std::optional<MachineLock> machine_ ABSL_GUARDED_BY(mutex_);
};

// One user of the devices, as the scheduler sees it: a session, or the gateway's own workers.
// Whoever made it owns it, and calls it from one thread.
class DeviceScheduler::Participant {
 public:
  // Sleeps until the time given or until `wake` is called. A failure ends the wait.
  using Sleep = absl::FunctionRef<absl::Status(Clock::time_point)>;

  // `wake` is called from any thread.
  Participant(DeviceScheduler& scheduler, std::function<void()> wake);
  Participant(const Participant&) = delete;
  Participant& operator=(const Participant&) = delete;
  ~Participant();

  // Has `worker` stopped during others' turns, for as long as the token lives.
  std::shared_ptr<void> Enroll(const Process& worker);
  // Whether the session has operations to run.
  void set_busy(bool busy);

  // From now on it waits for the turns on this accelerator too.
  void Use(DLDevice device);
  // The same for every device, for a worker that opens all the drivers.
  void UseAllDevices();
  // Waits while another session has one of its devices.
  absl::Status Pass(Sleep sleep) { return stopped_ ? AwaitOpening(sleep) : absl::OkStatus(); }
  // The time by a clock that stands still while this participant is stopped.
  Clock::time_point Now() const { return Clock::now() - Duration{stopped_ns_}; }

  // Waits in line for a turn on `device`. If `sleep` fails, it leaves the line and gives that
  // error.
  absl::Status Acquire(Sleep sleep, DLDevice device = kCpu, Duration longest_turn = kLongestTurn);
  // While it waits in line: the other server that is in the way, if one is.
  std::optional<std::string> OtherServerAhead();
  // Ends the turn. It does nothing if the turn has been taken away.
  void Release();
  bool holds() const { return holds_; }
  // Whether the turn has lasted for kSlice, and someone is waiting for it to end.
  bool ShouldYield();

 private:
  friend class DeviceScheduler;

  absl::Status AwaitOpening(Sleep sleep);
  absl::StatusOr<std::optional<Clock::time_point>> TryAcquire();
  bool StopsFor(const Participant& holder) const {
    return &holder != this && (uses_all_ || uses_.contains(holder.wanted_));
  }
  bool ConflictsWith(const Participant& other) const {
    return StopsFor(other) || other.StopsFor(*this);
  }

  DeviceScheduler& scheduler_;
  const std::function<void()> wake_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> busy_lately_ = false;
  // Every operation reads these, so they can be read without the mutex.
  std::atomic<bool> holds_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<int64_t> stopped_ns_ = 0;  // In all the stops that have ended.
  // The scheduler's mutex guards these. They have no annotation, because the analysis cannot tell
  // that the scheduler which reaches into a participant is that participant's `scheduler_`.
  std::vector<const Process*> workers_;
  bool in_line_ = false;
  std::set<std::string> uses_ = {ToString(kCpu)};
  bool uses_all_ = false;
  std::string wanted_;  // The device that it holds, or is in line for.
  Clock::time_point turn_began_;
  Duration longest_turn_ = kLongestTurn;
  Clock::time_point stop_began_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_DEVICE_SCHEDULER_H_
