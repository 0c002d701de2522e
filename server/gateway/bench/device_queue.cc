#include "server/gateway/bench/device_queue.h"

#include <algorithm>
#include <csignal>

namespace farcall::server {
namespace {

// A session that makes one call after another is idle between them for less than this.
constexpr std::chrono::milliseconds kLinger{10};

}  // namespace

// Brings each seat into step with the turns.
void DeviceQueue::StopAndResume() {
  for (Seat* seat : seats_) {
    const bool stop =
        std::ranges::any_of(holders_, [&](const Seat* holder) { return seat->StopsFor(*holder); });
    if (stop == seat->stopped_) continue;
    const Clock::time_point now = Clock::now();
    if (!stop) seat->stopped_ns_ += Duration{now - seat->stop_began_}.count();
    seat->stop_began_ = now;
    seat->stopped_ = stop;
    for (const Process* worker : seat->workers_) worker->Signal(stop ? SIGSTOP : SIGCONT);
  }
}

void DeviceQueue::EndTurn(Seat& holder) {
  const Clock::time_point now = Clock::now();
  open_until_[holder.wanted_] = now + (now - holder.turn_began_);
  holder.holds_ = false;
  std::erase(holders_, &holder);
  StopAndResume();
  for (const Seat* other : seats_) {
    if (other->busy_ && other->ConflictsWith(holder)) other->wake_();
  }
}

// When a turn that is in the way must end, if there is one. Whoever waits for an overdue turn ends
// it.
std::optional<Clock::time_point> DeviceQueue::EndOfTurns(
    absl::FunctionRef<bool(const Seat&)> in_the_way) {
  for (Seat* holder : std::vector(holders_)) {
    if (!in_the_way(*holder)) continue;
    if (Clock::now() < holder->turn_began_ + kLongestTurn)
      return holder->turn_began_ + kLongestTurn;
    EndTurn(*holder);
  }
  return std::nullopt;
}

// Since this was last asked.
bool DeviceQueue::OthersAtWork(const Seat& seat) {
  bool at_work = false;
  for (Seat* other : seats_) {
    if (!other->StopsFor(seat)) continue;
    const bool busy = other->busy_lately_.exchange(false) || other->busy_;
    at_work |= busy && !other->in_line_;
  }
  return at_work;
}

DeviceQueue::Seat::Seat(DeviceQueue& queue, std::function<void()> wake)
    : queue_(queue), wake_(std::move(wake)) {
  const absl::MutexLock lock(&queue_.mutex_);
  queue_.seats_.push_back(this);
  queue_.StopAndResume();
}

DeviceQueue::Seat::~Seat() {
  Release();
  const absl::MutexLock lock(&queue_.mutex_);
  std::erase(queue_.seats_, this);
}

std::shared_ptr<void> DeviceQueue::Seat::Enroll(const Process& worker) {
  {
    const absl::MutexLock lock(&queue_.mutex_);
    workers_.push_back(&worker);
    if (stopped_) worker.Signal(SIGSTOP);
  }
  return {nullptr, [this, &worker](void*) {
            const absl::MutexLock lock(&queue_.mutex_);
            std::erase(workers_, &worker);
          }};
}

void DeviceQueue::Seat::set_busy(bool busy) {
  busy_lately_.store(true, std::memory_order_relaxed);
  busy_.store(busy, std::memory_order_relaxed);
}

void DeviceQueue::Seat::Use(DLDevice device) {
  const absl::MutexLock lock(&queue_.mutex_);
  // A worker can name any number of devices.
  constexpr size_t kMostDevices = 256;
  if (uses_.size() < kMostDevices && uses_.insert(ToString(device)).second) queue_.StopAndResume();
}

void DeviceQueue::Seat::UseAllDevices() {
  const absl::MutexLock lock(&queue_.mutex_);
  uses_all_ = true;
  queue_.StopAndResume();
}

absl::Status DeviceQueue::Seat::AwaitOpening(Sleep sleep) {
  while (true) {
    absl::ReleasableMutexLock lock(&queue_.mutex_);
    const std::optional<Clock::time_point> until =
        queue_.EndOfTurns([this](const Seat& holder) { return StopsFor(holder); });
    lock.Release();
    if (!until) return absl::OkStatus();
    FARCALL_RETURN_IF_ERROR(sleep(*until));
  }
}

// If it cannot, says when to try again.
std::optional<Clock::time_point> DeviceQueue::Seat::TryAcquire() {
  const absl::MutexLock lock(&queue_.mutex_);
  if (!std::exchange(in_line_, true)) queue_.line_.push_back(this);
  const auto conflicts = [this](const Seat& other) { return ConflictsWith(other); };
  if (const auto until = queue_.EndOfTurns(conflicts)) return until;
  const Clock::time_point now = Clock::now();
  const auto place = std::ranges::find(queue_.line_, this);
  if (std::any_of(queue_.line_.begin(), place,
                  [&](const Seat* ahead) { return conflicts(*ahead); })) {
    return now + kSlice;
  }
  const Clock::time_point open_until = queue_.open_until_[wanted_];
  if (now < open_until && queue_.OthersAtWork(*this)) {
    return std::min<Clock::time_point>(open_until, now + kLinger);
  }
  queue_.line_.erase(place);
  in_line_ = false;
  holds_ = true;
  turn_began_ = now;
  queue_.holders_.push_back(this);
  queue_.StopAndResume();
  return std::nullopt;
}

absl::Status DeviceQueue::Seat::Acquire(Sleep sleep, DLDevice device) {
  Use(device);
  {
    const absl::MutexLock lock(&queue_.mutex_);
    wanted_ = ToString(device);
  }
  while (const std::optional<Clock::time_point> until = TryAcquire()) {
    absl::Status status = sleep(*until);
    if (status.ok()) continue;
    const absl::MutexLock lock(&queue_.mutex_);
    std::erase(queue_.line_, this);
    in_line_ = false;
    for (const Seat* waiting : queue_.line_) waiting->wake_();
    return status;
  }
  return absl::OkStatus();
}

void DeviceQueue::Seat::Release() {
  const absl::MutexLock lock(&queue_.mutex_);
  if (holds()) queue_.EndTurn(*this);
}

bool DeviceQueue::Seat::ShouldYield() {
  const absl::MutexLock lock(&queue_.mutex_);
  return Clock::now() >= turn_began_ + kSlice &&
         std::ranges::any_of(queue_.seats_, [this](const Seat* other) {
           return other->busy_ &&
                  (other->in_line_ ? ConflictsWith(*other) : other->StopsFor(*this));
         });
}

}  // namespace farcall::server
