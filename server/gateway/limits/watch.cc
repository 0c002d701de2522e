#include "server/gateway/limits/watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "absl/time/time.h"

namespace farcall::server {
namespace {

constexpr std::chrono::milliseconds kWatchInterval{100};
// A sample that takes longer than this does not notice one look.
constexpr std::chrono::milliseconds kLongSample{500};
constexpr int kCpuAlarm = SIGVTALRM;

}  // namespace

Watch::Watch(const Config& config)
    : config_(config),
      cgroup_parent_(Cgroup::TakeOverOwn()),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Run(); }) {
  thread_id_.wait(0);
}

Watch::~Watch() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

absl::StatusOr<std::shared_ptr<Ward>> Watch::Admit(const Arena& arena,
                                                   const std::filesystem::path& folder) {
  FARCALL_ASSIGN_OR_RETURN(auto ward, Ward::Create(config_, cgroup_parent_, arena, folder));
  const std::lock_guard lock(wards_mutex_);
  std::erase_if(wards_, [](const std::weak_ptr<Ward>& old) { return old.expired(); });
  wards_.push_back(ward);
  return ward;
}

void Watch::BeforeSample() {
  const std::unique_lock lock(look_mutex_, std::try_to_lock);
  if (!lock) return;
  if (Clock::now() >= last_look_ + kWatchInterval) LookAtAll();
  scheduled_ = true;
  SetTimer(kLongSample);
}

void Watch::Run() {
  pthread_setname_np(pthread_self(), "watch");
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, kCpuAlarm);
  pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
  const Fd alarms(signalfd(-1, &alarm, SFD_CLOEXEC | SFD_NONBLOCK));
  thread_id_ = gettid();
  thread_id_.notify_one();

  pollfd reasons[] = {{stop_.get(), POLLIN}, {timer_.get(), POLLIN}, {alarms.get(), POLLIN}};
  while (poll(reasons, std::size(reasons), -1) < 0 || reasons[0].revents == 0) {
    signalfd_siginfo ignored;
    if (read(alarms.get(), &ignored, sizeof(ignored)) > 0) Schedule();
    if (uint64_t count = 0; read(timer_.get(), &count, sizeof(count)) <= 0) continue;
    const std::lock_guard lock(look_mutex_);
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

// Needs `look_mutex_`. Returns whether to look again.
bool Watch::LookAtAll() {
  std::unique_lock lock(wards_mutex_);
  const std::vector<std::weak_ptr<Ward>> wards = wards_;
  lock.unlock();
  sigevent alarm = {};
  alarm.sigev_notify = SIGEV_THREAD_ID;
  alarm.sigev_signo = kCpuAlarm;
  alarm._sigev_un._tid = thread_id_;  // glibc 2.36 has no other name for it.
  census_.Update();
  bool again = false;
  for (const std::weak_ptr<Ward>& maybe : wards) {
    if (const std::shared_ptr<Ward> ward = maybe.lock()) again |= ward->Look(census_, alarm);
  }
  last_look_ = Clock::now();
  return again;
}

}  // namespace farcall::server
