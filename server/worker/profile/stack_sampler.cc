#include "server/worker/profile/stack_sampler.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <thread>

#include "absl/strings/numbers.h"
#include "server/worker/profile/perf_events.h"

namespace farcall::server {
namespace {

constexpr size_t kDeepestStack = 128;
// Any more count as threads that came later.
constexpr size_t kMostOwnSources = 256;
constexpr int kMostWaitsForAnswers = 200;
// A thread that has run for this long without a signal blocks it.
constexpr uint64_t kDeafAfterNs = 20'000'000;
// Threads that came later are sampled once they have taken this share of the CPU time, and so long.
constexpr int64_t kNotableLateFraction = 50;
constexpr int64_t kNotableLateNs = 10'000'000;
constexpr uint64_t kSleeplessTrialNs = 50'000'000;
constexpr int64_t kLateSignalNs = 100'000;
// Setting a period costs as much as taking a sample.
constexpr uint32_t kSignalsOfOnePeriod = 8;

constexpr timespec kPeriod = {0, StackSampler::kPeriodNs};

std::atomic<StackSampler*> the_sampler = nullptr;
std::atomic<int> running_handlers = 0;
struct sigaction earlier_on_trap = {};
struct sigaction earlier_on_timer = {};

// As pthread_getcpuclockid makes it, which needs a pthread_t.
clockid_t ClockOfThread(pid_t id) {
  return static_cast<clockid_t>(~static_cast<unsigned>(id) << 3 | 6);
}

// 0 for a thread that has ended.
uint64_t CpuClockNs(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

void SetProcessTimer(uint32_t period_ns) {
  const timeval period = {0, static_cast<suseconds_t>(period_ns / 1000)};
  const itimerval timer = {period, period};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

}  // namespace

StackSampler::StackSampler(const CodeMap& code, SampleLog& log) : code_(code), log_(log) {
  threads_.emplace_back().id = gettid();
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/self/task", error), end;
       next != end && threads_.size() < kMostOwnSources; next.increment(error)) {
    pid_t id = 0;
    if (absl::SimpleAtoi(next->path().filename().string(), &id) && id != gettid()) {
      threads_.emplace_back().id = id;
    }
  }
  struct sigaction action = {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigaddset(&action.sa_mask, SIGTRAP);
  sigaddset(&action.sa_mask, SIGPROF);
  struct sigaction on_trap = {};
  sigaction(SIGTRAP, &action, &on_trap);
  if (on_trap.sa_sigaction != OnSignal) earlier_on_trap = on_trap;
  sigaction(SIGPROF, &action, &earlier_on_timer);
  the_sampler = this;
}

absl::StatusOr<std::unique_ptr<StackSampler>> StackSampler::Start(
    v1::ProfileRequest::Sampler source, const CodeMap& code, SampleLog& log) {
  if (the_sampler != nullptr) return BadArgument("a worker takes one profile at a time");
  std::unique_ptr<StackSampler> made(new StackSampler(code, log));
  made->uses_events_ = source == v1::ProfileRequest::PERF_EVENT;
  FARCALL_RETURN_IF_ERROR(made->uses_events_ ? made->StartEvents() : made->StartTimers());
  return made;
}

StackSampler::~StackSampler() {
  the_sampler = nullptr;
  while (running_handlers != 0) std::this_thread::yield();
  if (samples_late_threads_) SetProcessTimer(0);
  for (const Thread& thread : threads_) {
    if (thread.event >= 0) close(thread.event);
    if (thread.timer) timer_delete(*thread.timer);
  }
  // Ignoring a signal discards it where it is pending, as it is in a thread that blocks it.
  signal(SIGPROF, SIG_IGN);
  sigaction(SIGPROF, &earlier_on_timer, nullptr);
  // The handler of SIGTRAP stays, since an event's last signal may come after it has been closed.
}

absl::Status StackSampler::StartEvents() {
  FARCALL_RETURN_IF_ERROR(CheckKernelSendsSamples());
  threads_[0].event = OpenSamplingEvent(kPeriodNs);
  if (threads_[0].event < 0) return Failure(ErrorKind::kUnsupported, WhyNoPerfEvent(errno));
  for (Thread& thread : threads_) {
    thread.has_answered = thread.event >= 0 || tgkill(getpid(), thread.id, SIGPROF) != 0;
  }
  const auto has_answered = [](const Thread& thread) { return thread.has_answered.load(); };
  for (int i = 0; i < kMostWaitsForAnswers && !std::ranges::all_of(threads_, has_answered); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::OkStatus();
}

absl::Status StackSampler::StartTimers() {
  for (Thread& thread : threads_) {
    const absl::Status started = StartTimer(thread, ClockOfThread(thread.id));
    // Another thread may have ended meanwhile.
    if (&thread == &threads_.front()) FARCALL_RETURN_IF_ERROR(started);
  }
  return absl::OkStatus();
}

// A timer on the wall clock runs only during batches.
absl::Status StackSampler::StartTimer(Thread& thread, clockid_t clock) {
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGPROF;
  event._sigev_un._tid = thread.id;
  timer_t timer = {};
  if (timer_create(clock, &event, &timer) != 0) {
    return ErrnoFailure("cannot start a sampling timer");
  }
  if (thread.timer) timer_delete(*thread.timer);
  thread.timer = timer;
  thread.clock_at_signal_ns = CpuClockNs(ClockOfThread(thread.id));
  const itimerspec periodic = {kPeriod, kPeriod};
  wall_timer_.reset();
  thread.is_on_wall_clock = clock == CLOCK_MONOTONIC;
  if (thread.is_on_wall_clock) {
    wall_timer_ = periodic;
  } else {
    timer_settime(timer, 0, &periodic, nullptr);
  }
  return absl::OkStatus();
}

// A timer on a thread's CPU clock fires only at the kernel's ticks, 100 or 250 times a second on
// most. One on the wall clock is exact, but would cut a sleep short. So the calling thread has that
// kind for as long as it is seen never to sleep.
void StackSampler::ChooseCallersClock(bool slept) {
  caller_has_slept_ |= slept;
  Thread& caller = threads_.front();
  timespec resolution = {};
  clock_getres(CLOCK_MONOTONIC, &resolution);
  const bool wants_wall = !caller_has_slept_ && caller.cpu_ns >= kSleeplessTrialNs &&
                          resolution.tv_nsec < kLateSignalNs;
  if (wants_wall == wall_timer_.has_value()) return;
  StartTimer(caller, wants_wall ? CLOCK_MONOTONIC : ClockOfThread(caller.id)).IgnoreError();
}

void StackSampler::BeginBatch() {
  for (Thread& thread : threads_) thread.clock_at_batch_ns = CpuClockNs(ClockOfThread(thread.id));
  process_clock_at_batch_ns_ = CpuClockNs(CLOCK_PROCESS_CPUTIME_ID);
  if (wall_timer_) timer_settime(*threads_[0].timer, 0, &*wall_timer_, nullptr);
}

void StackSampler::EndBatch(bool slept) {
  if (wall_timer_) {
    const itimerspec off = {};
    timer_settime(*threads_[0].timer, 0, &off, &*wall_timer_);
    if (wall_timer_->it_value.tv_nsec == 0) wall_timer_->it_value = wall_timer_->it_interval;
  }
  int64_t known_ns = 0;
  for (Thread& thread : threads_) {
    const uint64_t now_ns = CpuClockNs(ClockOfThread(thread.id));
    const uint64_t spent_ns = now_ns - std::min(now_ns, thread.clock_at_batch_ns);
    thread.cpu_ns += spent_ns;
    known_ns += static_cast<int64_t>(spent_ns);
  }
  const auto all_ns =
      static_cast<int64_t>(CpuClockNs(CLOCK_PROCESS_CPUTIME_ID) - process_clock_at_batch_ns_);
  process_cpu_ns_ += all_ns;
  late_cpu_ns_ += all_ns - known_ns;
  if (late_cpu_ns_ > std::max(process_cpu_ns_ / kNotableLateFraction, kNotableLateNs) &&
      !std::exchange(samples_late_threads_, true)) {
    SetProcessTimer(kPeriodNs);
  }
  if (!uses_events_) ChooseCallersClock(slept);
}

uint64_t StackSampler::DeafCpuNs() const {
  uint64_t ns = 0;
  for (const Thread& thread : threads_) {
    if (!thread.has_answered && thread.cpu_ns > kDeafAfterNs) ns += thread.cpu_ns;
  }
  return ns;
}

void StackSampler::OnSignal(int number, siginfo_t* about, void* context) {
  if (number == SIGTRAP && !IsFromPerfEvent(*about)) {
    // The code has trapped, which is a crash like any other.
    sigaction(SIGTRAP, &earlier_on_trap, nullptr);
    raise(SIGTRAP);
    return;
  }
  const int error = errno;
  ++running_handlers;
  if (StackSampler* sampler = the_sampler) {
    sampler->Handle(*about, *static_cast<const ucontext_t*>(context));
  }
  --running_handlers;
  errno = error;
}

// Gives the CPU time that the signal stands for. One that fell due while the thread waited for a
// CPU stands for none, and would only show where the thread was preempted.
std::optional<uint32_t> StackSampler::WeighTimerSignal(Thread& thread, const siginfo_t& about) {
  if (!thread.is_on_wall_clock) {
    const uint64_t now_ns = CpuClockNs(CLOCK_THREAD_CPUTIME_ID);
    return std::min(now_ns - thread.clock_at_signal_ns.exchange(now_ns), kDeafAfterNs);
  }
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  if (std::exchange(thread.preemptions, usage.ru_nivcsw) == usage.ru_nivcsw) return kPeriodNs;
  itimerspec next = {};
  if (thread.timer) timer_gettime(*thread.timer, &next);
  const bool is_late =
      about.si_overrun > 0 || next.it_interval.tv_nsec - next.it_value.tv_nsec > kLateSignalNs;
  return is_late ? std::nullopt : std::optional(kPeriodNs);
}

void StackSampler::VaryPeriod(Thread& thread) {
  if (++thread.signals % kSignalsOfOnePeriod != 0) return;
  const uint32_t period_ns = kPeriodNs / 4 * 3 + thread.random() % (kPeriodNs / 2);
  if (uses_events_) return SetSamplingPeriod(thread.event, period_ns);
  const timespec period = {0, static_cast<int32_t>(period_ns)};
  const itimerspec periodic = {period, period};
  if (thread.timer) timer_settime(*thread.timer, 0, &periodic, nullptr);
}

void StackSampler::Handle(const siginfo_t& about, const ucontext_t& context) {
  const auto thread = std::ranges::find(threads_, gettid(), &Thread::id);
  StackSample sample = {.thread = kLateThreads, .cpu_ns = kPeriodNs};
  if (thread != threads_.end()) {
    sample.thread = thread - threads_.begin();
    if (about.si_signo == SIGPROF && about.si_code == SI_TIMER) {
      thread->has_answered = true;
      const std::optional<uint32_t> weight_ns = WeighTimerSignal(*thread, about);
      if (!weight_ns) return;
      sample.cpu_ns = *weight_ns;
    } else if (about.si_signo == SIGPROF) {
      if (uses_events_ && thread->event < 0) {
        thread->event = OpenSamplingEvent(kPeriodNs);
        thread->has_answered = thread->event >= 0;
      }
      return;
    }
  }
  const uintptr_t outermost = outermost_;
  if (outermost == 0) return;
  // Only a batch's calls may start the timer on the wall clock again.
  if (thread != threads_.end() && (uses_events_ || thread->is_on_wall_clock)) VaryPeriod(*thread);
  std::array<uintptr_t, kDeepestStack> addresses;
  CallSite unknown;
  CallSite& entry = thread != threads_.end() ? thread->entry : unknown;
  const Unwound found =
      Unwind(code_, RegistersOf(context.uc_mcontext), outermost, entry, addresses);
  if (found.entry.pc != 0) entry = found.entry;
  sample.is_complete = found.is_complete;
  sample.addresses = std::span(addresses).first(found.depth);
  log_.Add(sample);
}

}  // namespace farcall::server
