#include "server/gateway/limits/worker_monitor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "absl/time/time.h"
#include "common/posix/threads.h"

namespace farcall::server {
namespace {

constexpr std::chrono::milliseconds kMeasuringInterval{100};
// A sample that takes longer than this does not notice one measurement.
constexpr std::chrono::milliseconds kLongSample{500};
constexpr int kCpuAlarm = SIGVTALRM;

sigset_t CpuAlarmSet() {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, kCpuAlarm);
  return alarm;
}

// Each worker may be within its own limit while all together are more than the machine has.
void EnforceTotal(const std::vector<std::shared_ptr<WorkerLimits>>& workers, uint64_t limit) {
  uint64_t total = 0;
  uint64_t most = 0;
  WorkerLimits* largest = nullptr;
  for (const std::shared_ptr<WorkerLimits>& limits : workers) {
    const WorkerLimits::Memory memory = limits->memory();
    total += memory.tensors + memory.other;
    if (memory.other <= most) continue;
    most = memory.other;
    largest = limits.get();
  }
  if (total > limit && largest != nullptr) largest->StopForTotalMemory();
}

}  // namespace

WorkerMonitor::WorkerMonitor(const Config& config)
    : config_(config),
      cgroup_parent_(Cgroup::TakeOverOwn()),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

absl::Status WorkerMonitor::Start() {
  // A signalfd gives the signals of the thread that reads it.
  const sigset_t alarm = CpuAlarmSet();
  Fd alarms(signalfd(-1, &alarm, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!timer_.valid() || !stop_.valid() || !alarms.valid()) {
    return ErrnoFailure("cannot monitor workers");
  }
  FARCALL_ASSIGN_OR_RETURN(affinity_, AffinitySupervisor::Start());
  FARCALL_ASSIGN_OR_RETURN(thread_,
                           StartThread([this, alarms = std::move(alarms)] { Run(alarms); }));
  thread_id_.wait(0);
  return absl::OkStatus();
}

WorkerMonitor::~WorkerMonitor() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::shared_ptr<WorkerLimits>> WorkerMonitor::AddWorker(
    TensorMemory tensors, const std::filesystem::path& folder) {
  FARCALL_ASSIGN_OR_RETURN(auto limits,
                           WorkerLimits::Create(config_, cgroup_parent_, tensors, folder));
  const absl::MutexLock lock(&workers_mutex_);
  std::erase_if(workers_, [](const std::weak_ptr<WorkerLimits>& old) { return old.expired(); });
  workers_.push_back(limits);
  return limits;
}

void WorkerMonitor::BeforeSample() {
  if (!measuring_mutex_.TryLock()) return;
  if (Clock::now() >= last_measured_ + kMeasuringInterval) MeasureAll();
  scheduled_ = true;
  SetTimer(kLongSample);
  measuring_mutex_.Unlock();
}

void WorkerMonitor::Run(const Fd& alarms) {
  pthread_setname_np(pthread_self(), "watch");
  const sigset_t alarm = CpuAlarmSet();
  pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
  thread_id_ = gettid();
  thread_id_.notify_one();

  pollfd reasons[] = {{stop_.get(), POLLIN}, {timer_.get(), POLLIN}, {alarms.get(), POLLIN}};
  while (poll(reasons, std::size(reasons), -1) < 0 || reasons[0].revents == 0) {
    signalfd_siginfo ignored;
    if (read(alarms.get(), &ignored, sizeof(ignored)) > 0) Schedule();
    if (uint64_t count = 0; read(timer_.get(), &count, sizeof(count)) <= 0) continue;
    const absl::MutexLock lock(&measuring_mutex_);
    // First, so that work which this measurement misses finds it false.
    scheduled_ = false;
    if (MeasureAll()) Schedule();
  }
}

void WorkerMonitor::Schedule() {
  if (!scheduled_.exchange(true)) SetTimer(kMeasuringInterval);
}

void WorkerMonitor::SetTimer(Duration delay) {
  const itimerspec once = {.it_value = absl::ToTimespec(absl::FromChrono(delay))};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

bool WorkerMonitor::MeasureAll() {
  std::vector<std::shared_ptr<WorkerLimits>> workers;
  {
    const absl::MutexLock lock(&workers_mutex_);
    for (const std::weak_ptr<WorkerLimits>& maybe : workers_) {
      if (std::shared_ptr<WorkerLimits> limits = maybe.lock()) workers.push_back(std::move(limits));
    }
  }
  sigevent alarm = {};
  alarm.sigev_notify = SIGEV_THREAD_ID;
  alarm.sigev_signo = kCpuAlarm;
  alarm._sigev_un._tid = thread_id_;  // glibc 2.36 has no other name for it.
  processes_.Update();
  bool again = false;
  for (const std::shared_ptr<WorkerLimits>& limits : workers)
    again |= limits->Measure(processes_, alarm);
  EnforceTotal(workers, config_.max_total_memory);
  last_measured_ = Clock::now();
  return again;
}

}  // namespace farcall::server
