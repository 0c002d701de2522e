#include "server/gateway/limits/worker_limits.h"

#include <sys/stat.h>

#include <algorithm>

#include "server/gateway/base/log.h"

namespace farcall::server {
namespace {

// The cgroup's room for tensors grows by this much at a time, so that few calls pay for a write.
constexpr uint64_t kTensorStep = 32 << 20;
// Walking a folder may take this share of the time.
constexpr int kWalkShare = 20;

std::string OverMemory(const Config& config) {
  return Cat("it took more than ", config.max_worker_memory,
             " bytes of memory besides its tensors (--max-worker-memory)");
}

std::string OverProcesses(const Config& config) {
  return Cat("it went past ", config.max_processes, " processes and threads (--max-processes)");
}

std::string OverDisk(const Config& config, uint64_t bytes) {
  if (bytes != UINT64_MAX) {
    return Cat("the session's files took more than ", config.max_disk, " bytes (--max-disk)");
  }
  return Cat("the session's folder has more than ", kMostSessionFiles, " files, or more than ",
             kDeepestFolder, " levels");
}

}  // namespace

absl::StatusOr<std::shared_ptr<WorkerLimits>> WorkerLimits::Create(
    const Config& config, const std::filesystem::path& cgroup_parent, TensorMemory tensors,
    const std::filesystem::path& folder) {
  // Or each new worker could write some more before it was stopped.
  if (const uint64_t bytes = BytesIn(folder); bytes > config.max_disk) {
    return Failure(ErrorKind::kOverQuota, OverDisk(config, bytes),
                   "; remove some, or open a new session");
  }
  std::shared_ptr<WorkerLimits> limits(new WorkerLimits(config, tensors, folder));
  if (!cgroup_parent.empty()) {
    FARCALL_ASSIGN_OR_RETURN(
        limits->cgroup_,
        Cgroup::Create(cgroup_parent, config.max_worker_memory, config.max_processes));
  }
  return limits;
}

absl::Status WorkerLimits::Adopt(const Process& worker) {
  const absl::MutexLock lock(&mutex_);
  errno = clock_getcpuclockid(worker.pid(), &cpu_clock_);
  if (errno != 0) return ErrnoFailure("cannot monitor a worker");
  worker_ = &worker;
  return absl::OkStatus();
}

void WorkerLimits::Release() {
  const absl::MutexLock lock(&mutex_);
  CancelAlarm();
  if (worker_ != nullptr) std::exchange(worker_, nullptr)->Signal(SIGKILL);
  cgroup_.reset();
}

void WorkerLimits::OnWork() {
  busy_ = true;
  // A page of a tensor is charged to whichever side touches it first.
  if (cgroup_ == nullptr || tensors_.reach.load() <= allowed_for_tensors_) return;
  allowed_for_tensors_ = tensors_.reach.load() + kTensorStep;
  cgroup_->SetMaxMemory(config_.max_worker_memory + allowed_for_tensors_).IgnoreError();
}

std::string WorkerLimits::CauseOf(const Exit& exit) {
  const absl::MutexLock lock(&mutex_);
  if (!breach_.empty()) return breach_;
  if (exit.signal == SIGXFSZ) return OverDisk(config_, 0);
  if (cgroup_ != nullptr && cgroup_->RanOutOfMemory()) return OverMemory(config_);
  if (cgroup_ != nullptr && cgroup_->RanOutOfProcesses()) return OverProcesses(config_);
  return "";
}

bool WorkerLimits::Measure(const ProcessTable& processes, sigevent alarm) {
  const absl::MutexLock lock(&mutex_);
  if (worker_ == nullptr || !breach_.empty()) return false;
  const timespec before = cpu_time_;
  clock_gettime(cpu_clock_, &cpu_time_);
  const bool ran = cpu_time_.tv_nsec != before.tv_nsec || cpu_time_.tv_sec != before.tv_sec;
  const std::vector<pid_t> members = processes.MembersOf(worker_->pid());
  const bool had_children = std::exchange(had_children_, members.size() > 1);
  const bool active = busy_ || ran || had_children || had_children_;

  if (active || !cpu_alarm_) {
    // While the alarm is set, the worker's own reading of its CPU time is coarse.
    CancelAlarm();
    if (!active) next_walk_ = {};
    if (std::string breach = FindBreach(members); !breach.empty() || worker_->Poll()) {
      Stop(std::move(breach));
      return false;
    }
  }
  if (active || cpu_alarm_) return active;
  timer_t timer = {};
  if (timer_create(cpu_clock_, &alarm, &timer) != 0) return true;
  cpu_alarm_ = timer;
  const itimerspec as_soon_as_it_runs = {.it_value = {0, 1}};
  return timer_settime(timer, 0, &as_soon_as_it_runs, nullptr) != 0;
}

WorkerLimits::Memory WorkerLimits::memory() {
  const absl::MutexLock lock(&mutex_);
  struct stat arena = {};
  if (worker_ == nullptr || fstat(tensors_.file.get(), &arena) != 0) return {};
  return {std::min<uint64_t>(arena.st_blocks * S_BLKSIZE, tensors_.reach.load()), other_memory_};
}

void WorkerLimits::StopForTotalMemory() {
  const absl::MutexLock lock(&mutex_);
  if (worker_ == nullptr || !breach_.empty()) return;
  Stop(Cat("the server's workers and tensors took more than ", config_.max_total_memory,
           " bytes of memory together (--max-total-memory), and this worker had the most"));
}

// `breach` is empty for a worker that has died by itself, and may have left children.
void WorkerLimits::Stop(std::string breach) {
  breach_ = std::move(breach);
  other_memory_ = 0;
  worker_->Signal(SIGKILL);
  // A session logs the loss of its worker only when it next needs it.
  if (breach_.empty() || busy_) return;
  Log(Level::kWarning, "idle_worker_stopped", {{"message", breach_}});
}

std::string WorkerLimits::FindBreach(std::span<const pid_t> members) {
  struct stat arena = {};
  fstat(tensors_.file.get(), &arena);
  const ResourceUsage usage = ResourceUsage::Of(members, arena);
  if (usage.threads > config_.max_processes ||
      (cgroup_ != nullptr && cgroup_->RanOutOfProcesses())) {
    return OverProcesses(config_);
  }

  // The worker maps the whole arena, so it can touch more of it than it was given.
  const uint64_t shared = std::max<uint64_t>(usage.shared_bytes, arena.st_blocks * S_BLKSIZE);
  const uint64_t not_tensors = shared - std::min(shared, tensors_.reach.load());
  other_memory_ = usage.private_bytes + not_tensors;
  if (other_memory_ > config_.max_worker_memory) return OverMemory(config_);

  if (const Clock::time_point begin = Clock::now(); begin >= next_walk_) {
    folder_bytes_ = BytesIn(folder_);
    next_walk_ = begin + kWalkShare * (Clock::now() - begin);
  }
  if (folder_bytes_ == UINT64_MAX || folder_bytes_ + usage.nameless_bytes > config_.max_disk) {
    return OverDisk(config_, folder_bytes_);
  }
  return "";
}

void WorkerLimits::CancelAlarm() {
  if (cpu_alarm_) timer_delete(*std::exchange(cpu_alarm_, std::nullopt));
}

}  // namespace farcall::server
