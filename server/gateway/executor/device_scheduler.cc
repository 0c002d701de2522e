#include "server/gateway/executor/device_scheduler.h"

#include <algorithm>
#include <csignal>

namespace farcall::server {
namespace {

// A session that makes one call after another is idle between them for less than this.
constexpr std::chrono::milliseconds kLinger{10};
// How often a server that waits for the MachineLock tries it.
constexpr std::chrono::milliseconds kLockInterval{20};

}  // namespace

// Brings each participant into step with the turns.
void DeviceScheduler::StopAndResume() {
  for (Participant* participant : participants_) {
    const bool stop = std::ranges::any_of(
        holders_, [&](const Participant* holder) { return participant->StopsFor(*holder); });
    if (stop == participant->stopped_) continue;
    const Clock::time_point now = Clock::now();
    if (!stop) participant->stopped_ns_ += Duration{now - participant->stop_began_}.count();
    participant->stop_began_ = now;
    participant->stopped_ = stop;
    for (const Process* worker : participant->workers_) worker->Signal(stop ? SIGSTOP : SIGCONT);
  }
}

void DeviceScheduler::EndTurn(Participant& holder) {
  const Clock::time_point now = Clock::now();
  open_until_[holder.wanted_] = now + (now - holder.turn_began_);
  holder.holds_ = false;
  std::erase(holders_, &holder);
  if (machine_ && holders_.empty()) machine_->Release();
  StopAndResume();
  for (const Participant* other : participants_) {
    if (other->busy_ && other->ConflictsWith(holder)) other->wake_();
  }
}

// When a turn that is in the way must end, if there is one. Whoever waits for an overdue turn ends
// it.
std::optional<Clock::time_point> DeviceScheduler::EndOfTurns(
    absl::FunctionRef<bool(const Participant&)> in_the_way) {
  for (Participant* holder : std::vector(holders_)) {
    if (!in_the_way(*holder)) continue;
    const Clock::time_point due = holder->turn_began_ + holder->longest_turn_;
    if (Clock::now() < due) return due;
    EndTurn(*holder);
  }
  return std::nullopt;
}

// Since this was last asked.
bool DeviceScheduler::OthersAtWork(const Participant& participant) {
  bool at_work = false;
  for (Participant* other : participants_) {
    if (!other->StopsFor(participant)) continue;
    const bool busy = other->busy_lately_.exchange(false) || other->busy_;
    at_work |= busy && !other->in_line_;
  }
  return at_work;
}

DeviceScheduler::Participant::Participant(DeviceScheduler& scheduler, std::function<void()> wake)
    : scheduler_(scheduler), wake_(std::move(wake)) {
  const absl::MutexLock lock(&scheduler_.mutex_);
  scheduler_.participants_.push_back(this);
  scheduler_.StopAndResume();
}

DeviceScheduler::Participant::~Participant() {
  Release();
  const absl::MutexLock lock(&scheduler_.mutex_);
  std::erase(scheduler_.participants_, this);
}

std::shared_ptr<void> DeviceScheduler::Participant::Enroll(const Process& worker) {
  {
    const absl::MutexLock lock(&scheduler_.mutex_);
    workers_.push_back(&worker);
    if (stopped_) worker.Signal(SIGSTOP);
  }
  return {nullptr, [this, &worker](void*) {
            const absl::MutexLock lock(&scheduler_.mutex_);
            std::erase(workers_, &worker);
          }};
}

void DeviceScheduler::Participant::set_busy(bool busy) {
  busy_lately_.store(true, std::memory_order_relaxed);
  busy_.store(busy, std::memory_order_relaxed);
}

void DeviceScheduler::Participant::Use(DLDevice device) {
  const absl::MutexLock lock(&scheduler_.mutex_);
  // A worker can name any number of devices.
  constexpr size_t kMostDevices = 256;
  if (uses_.size() < kMostDevices && uses_.insert(ToString(device)).second)
    scheduler_.StopAndResume();
}

void DeviceScheduler::Participant::UseAllDevices() {
  const absl::MutexLock lock(&scheduler_.mutex_);
  uses_all_ = true;
  scheduler_.StopAndResume();
}

absl::Status DeviceScheduler::Participant::AwaitOpening(Sleep sleep) {
  while (true) {
    absl::ReleasableMutexLock lock(&scheduler_.mutex_);
    const std::optional<Clock::time_point> until =
        scheduler_.EndOfTurns([this](const Participant& holder) { return StopsFor(holder); });
    lock.Release();
    if (!until) return absl::OkStatus();
    FARCALL_RETURN_IF_ERROR(sleep(*until));
  }
}

// If it cannot, says when to try again.
absl::StatusOr<std::optional<Clock::time_point>> DeviceScheduler::Participant::TryAcquire() {
  const absl::MutexLock lock(&scheduler_.mutex_);
  if (!std::exchange(in_line_, true)) scheduler_.line_.push_back(this);
  const auto conflicts = [this](const Participant& other) { return ConflictsWith(other); };
  if (const auto until = scheduler_.EndOfTurns(conflicts)) return until;
  const Clock::time_point now = Clock::now();
  const auto place = std::ranges::find(scheduler_.line_, this);
  if (std::any_of(scheduler_.line_.begin(), place,
                  [&](const Participant* ahead) { return conflicts(*ahead); })) {
    return now + kSlice;
  }
  const Clock::time_point open_until = scheduler_.open_until_[wanted_];
  if (now < open_until && scheduler_.OthersAtWork(*this)) {
    return std::min<Clock::time_point>(open_until, now + kLinger);
  }
  if (scheduler_.machine_) {
    FARCALL_ASSIGN_OR_RETURN(const bool has_machine, scheduler_.machine_->TryAcquire());
    if (!has_machine) return now + kLockInterval;
  }
  scheduler_.line_.erase(place);
  in_line_ = false;
  holds_ = true;
  turn_began_ = now;
  scheduler_.holders_.push_back(this);
  scheduler_.StopAndResume();
  return std::nullopt;
}

absl::Status DeviceScheduler::Participant::Acquire(Sleep sleep, DLDevice device,
                                                   Duration longest_turn) {
  Use(device);
  {
    const absl::MutexLock lock(&scheduler_.mutex_);
    wanted_ = ToString(device);
    longest_turn_ = longest_turn;
  }
  while (true) {
    const absl::StatusOr<std::optional<Clock::time_point>> until = TryAcquire();
    if (until.ok() && !until->has_value()) return absl::OkStatus();
    absl::Status status = until.ok() ? sleep(**until) : until.status();
    if (status.ok()) continue;
    const absl::MutexLock lock(&scheduler_.mutex_);
    std::erase(scheduler_.line_, this);
    in_line_ = false;
    if (scheduler_.machine_ && scheduler_.line_.empty()) scheduler_.machine_->StopWaiting();
    for (const Participant* waiting : scheduler_.line_) waiting->wake_();
    return status;
  }
}

std::optional<std::string> DeviceScheduler::Participant::OtherServerAhead() {
  const absl::MutexLock lock(&scheduler_.mutex_);
  return scheduler_.machine_ ? scheduler_.machine_->WhoIsAhead() : std::nullopt;
}

void DeviceScheduler::Participant::Release() {
  const absl::MutexLock lock(&scheduler_.mutex_);
  if (holds()) scheduler_.EndTurn(*this);
}

bool DeviceScheduler::Participant::ShouldYield() {
  const absl::MutexLock lock(&scheduler_.mutex_);
  if (Clock::now() < turn_began_ + kSlice) return false;
  return (scheduler_.machine_ && scheduler_.machine_->IsWanted()) ||
         std::ranges::any_of(scheduler_.participants_, [this](const Participant* other) {
           return other->busy_ &&
                  (other->in_line_ ? ConflictsWith(*other) : other->StopsFor(*this));
         });
}

}  // namespace farcall::server
