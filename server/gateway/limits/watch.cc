#include "server/gateway/limits/watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "absl/time/time.h"
#include "common/posix/threads.h"

namespace farcall::server {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{100};
// A sample that takes longer than this does not notice one look.
constexpr std::chrono::milliseconds kLongSample{500};
constexpr int kCpuAlarm = SIGVTALRM;

sigset_t CpuAlarmSet() {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, kCpuAlarm);
  return alarm;
}

// Each worker may be within its own limit while all together are more than the machine has.
void EnforceTotal(const std::vector<std::shared_ptr<Ward>>& wards, uint64_t limit) {
  uint64_t total = 0;
  uint64_t most = 0;
  Ward* largest = nullptr;
  for (const std::shared_ptr<Ward>& ward : wards) {
    const Ward::Memory memory = ward->memory();
    total += memory.tensors + memory.other;
    if (memory.other <= most) continue;
    most = memory.other;
    largest = ward.get();
  }
  if (total > limit && largest != nullptr) largest->StopForTotalMemory();
}

}  // namespace

Watch::Watch(const Config& config)
    : config_(config),
      cgroup_parent_(Cgroup::TakeOverOwn()),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

absl::Status Watch::Start() {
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

Watch::~Watch() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::shared_ptr<Ward>> Watch::Admit(const Arena& arena,
                                                   const std::filesystem::path& folder) {
  FARCALL_ASSIGN_OR_RETURN(auto ward, Ward::Create(config_, cgroup_parent_, arena, folder));
  const absl::MutexLock lock(&wards_mutex_);
  std::erase_if(wards_, [](const std::weak_ptr<Ward>& old) { return old.expired(); });
  wards_.push_back(ward);
  return ward;
}

void Watch::BeforeSample() {
  if (!look_mutex_.TryLock()) return;
  if (Clock::now() >= last_look_ + kWatchInterval) LookAtAll();
  scheduled_ = true;
  SetTimer(kLongSample);
  look_mutex_.Unlock();
}

void Watch::Run(const Fd& alarms) {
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
    const absl::MutexLock lock(&look_mutex_);
    // First, so that work which the look misses finds it false.
    scheduled_ = false;
    if (LookAtAll()) Schedule();
  }
}

void Watch::Schedule() {
  if (!scheduled_.exchange(true)) SetTimer(kWatchInterval);
}

void Watch::SetTimer(Duration delay) {
  const itimerspec once = {.it_value = absl::ToTimespec(absl::FromChrono(delay))};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

bool Watch::LookAtAll() {
  std::vector<std::shared_ptr<Ward>> wards;
  {
    const absl::MutexLock lock(&wards_mutex_);
    for (const std::weak_ptr<Ward>& maybe : wards_) {
      if (std::shared_ptr<Ward> ward = maybe.lock()) wards.push_back(std::move(ward));
    }
  }
  sigevent alarm = {};
  alarm.sigev_notify = SIGEV_THREAD_ID;
  alarm.sigev_signo = kCpuAlarm;
  alarm._sigev_un._tid = thread_id_;  // glibc 2.36 has no other name for it.
  census_.Update();
  bool again = false;
  for (const std::shared_ptr<Ward>& ward : wards) again |= ward->Look(census_, alarm);
  EnforceTotal(wards, config_.max_total_memory);
  last_look_ = Clock::now();
  return again;
}

}  // namespace farcall::server
