#include "server/gateway/bench/device_queue.h"

#include <algorithm>
#include <csignal>

namespace farcall::server {
namespace {

// A session that makes one call after another is idle between them for less than this.
constexpr std::chrono::milliseconds kLinger{10};

}  // namespace

void DeviceQueue::BeginTurn(Seat& seat) {
  holder_ = &seat;
  turn_began_ = Clock::now();
  for (const Seat* other : seats_) {
    if (other != &seat) other->SignalWorkers(SIGSTOP);
  }
}

void DeviceQueue::EndTurn() {
  Seat* holder = holder_;
  const Clock::time_point now = Clock::now();
  const Duration length = now - turn_began_;
  open_until_ = now + length;
  held_ns_ += length.count();
  holder->own_ns_ += length.count();
  holder_ = nullptr;
  for (const Seat* other : seats_) {
    if (other == holder) continue;
    other->SignalWorkers(SIGCONT);
    if (other->busy_) other->wake_();
  }
}

// When the present turn must end, if there is one. Whoever waits for an overdue turn ends it.
std::optional<Clock::time_point> DeviceQueue::EndOfTurn() {
  if (holder_ == nullptr) return std::nullopt;
  if (Clock::now() < turn_began_ + kLongestTurn) return turn_began_ + kLongestTurn;
  EndTurn();
  return std::nullopt;
}

// Since this was last asked.
bool DeviceQueue::OthersAtWork(const Seat& seat) {
  bool at_work = false;
  for (Seat* other : seats_) {
    const bool busy = other->busy_lately_.exchange(false) || other->busy_;
    at_work |= busy && other != &seat && !other->in_line_;
  }
  return at_work;
}

DeviceQueue::Seat::Seat(DeviceQueue& queue, std::function<void()> wake)
    : queue_(queue), wake_(std::move(wake)) {
  const std::lock_guard lock(queue_.mutex_);
  queue_.seats_.push_back(this);
}

DeviceQueue::Seat::~Seat() {
  Release();
  const std::lock_guard lock(queue_.mutex_);
  std::erase(queue_.seats_, this);
}

std::shared_ptr<void> DeviceQueue::Seat::Enroll(const Process& worker) {
  {
    const std::lock_guard lock(queue_.mutex_);
    workers_.push_back(&worker);
    if (queue_.holder_ != nullptr && !holds()) worker.Signal(SIGSTOP);
  }
  return {nullptr, [this, &worker](void*) {
            const std::lock_guard lock(queue_.mutex_);
            std::erase(workers_, &worker);
          }};
}

void DeviceQueue::Seat::set_busy(bool busy) {
  busy_lately_.store(true, std::memory_order_relaxed);
  busy_.store(busy, std::memory_order_relaxed);
}

void DeviceQueue::Seat::SignalWorkers(int signal) const {
  for (const Process* worker : workers_) worker->Signal(signal);
}

absl::Status DeviceQueue::Seat::AwaitOpening(Sleep sleep) {
  while (true) {
    std::unique_lock lock(queue_.mutex_);
    const std::optional<Clock::time_point> until = queue_.EndOfTurn();
    lock.unlock();
    if (!until) return absl::OkStatus();
    FARCALL_RETURN_IF_ERROR(sleep(*until));
  }
}

// If it cannot, says when to try again.
std::optional<Clock::time_point> DeviceQueue::Seat::TryAcquire() {
  const std::lock_guard lock(queue_.mutex_);
  if (!std::exchange(in_line_, true)) queue_.line_.push_back(this);
  if (const auto until = queue_.EndOfTurn()) return until;
  const Clock::time_point now = Clock::now();
  if (queue_.line_.front() != this) return now + kSlice;
  if (now < queue_.open_until_ && queue_.OthersAtWork(*this)) {
    return std::min<Clock::time_point>(queue_.open_until_, now + kLinger);
  }
  queue_.line_.pop_front();
  in_line_ = false;
  queue_.BeginTurn(*this);
  return std::nullopt;
}

absl::Status DeviceQueue::Seat::Acquire(Sleep sleep) {
  while (const std::optional<Clock::time_point> until = TryAcquire()) {
    absl::Status status = sleep(*until);
    if (status.ok()) continue;
    const std::lock_guard lock(queue_.mutex_);
    std::erase(queue_.line_, this);
    in_line_ = false;
    if (!queue_.line_.empty()) queue_.line_.front()->wake_();
    return status;
  }
  return absl::OkStatus();
}

void DeviceQueue::Seat::Release() {
  const std::lock_guard lock(queue_.mutex_);
  if (holds()) queue_.EndTurn();
}

bool DeviceQueue::Seat::ShouldYield() {
  const std::lock_guard lock(queue_.mutex_);
  return Clock::now() >= queue_.turn_began_ + kSlice &&
         std::ranges::any_of(queue_.seats_,
                             [this](const Seat* other) { return other != this && other->busy_; });
}

}  // namespace farcall::server
