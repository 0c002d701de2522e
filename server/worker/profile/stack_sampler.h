// Interrupts the worker's threads about 500 times a second, and logs their stacks.
//
// Each thread that exists at the start gets a source of signals of its own: a perf event, or else a
// timer. The sandbox lets a thread open a perf event only on itself, so the others are sent a
// signal that has them do it. Threads that come later may live for less than one period, so they
// share the process's profiling timer, which is started only if they take a notable time.
#ifndef FARCALL_SERVER_WORKER_PROFILE_STACK_SAMPLER_H_
#define FARCALL_SERVER_WORKER_PROFILE_STACK_SAMPLER_H_

#include <atomic>
#include <csignal>
#include <ctime>
#include <deque>
#include <memory>
#include <optional>
#include <random>

#include "common/value/status.h"
#include "farcall/v1/profile.pb.h"
#include "server/worker/profile/code_map.h"
#include "server/worker/profile/sample_log.h"
#include "server/worker/profile/unwinder.h"

namespace farcall::server {

// A Profiler owns it. The worker has one at most, and only its main thread may call it.
class StackSampler {
 public:
  // The mean. Each thread's own period changes every few samples, because one that kept step with
  // the calls would find the same part of each. In a virtual machine, a signal alone can take 45
  // µs.
  static constexpr uint32_t kPeriodNs = 2'000'000;
  // The number, in samples, of all the threads that came later.
  static constexpr uint32_t kLateThreads = UINT32_MAX;

  // PERF_EVENT is kUnsupported, with the reason, where that cannot be used. `code` and `log` must
  // outlive the result.
  static absl::StatusOr<std::unique_ptr<StackSampler>> Start(v1::ProfileRequest::Sampler source,
                                                             const CodeMap& code, SampleLog& log);
  // No signal handler uses the log afterwards.
  ~StackSampler();

  // These two go around each batch of calls. `slept` says whether the calling thread did.
  void BeginBatch();
  void EndBatch(bool slept);
  // Within a batch, samples are logged only between these. `outermost` is an address in the frame
  // that makes the calls.
  void BeginCalls(uintptr_t outermost) { outermost_ = outermost; }
  void EndCalls() { outermost_ = 0; }

  // The CPU time, in all batches, of the threads that came later.
  uint64_t late_cpu_ns() const { return std::max<int64_t>(late_cpu_ns_, 0); }
  // That of the threads that no signal has reached, because they block it.
  uint64_t DeafCpuNs() const;

 private:
  struct Thread {
    pid_t id = 0;
    std::atomic<int> event = -1;  // A perf event's descriptor.
    std::atomic<bool> has_answered = false;
    std::optional<timer_t> timer;
    std::atomic<bool> is_on_wall_clock = false;
    uint64_t cpu_ns = 0;  // In all batches.
    uint64_t clock_at_batch_ns = 0;
    std::atomic<uint64_t> clock_at_signal_ns = 0;
    // Only the thread's own signal handler uses these four.
    uint32_t signals = 0;
    int64_t preemptions = 0;
    CallSite entry;
    std::minstd_rand random;
  };

  StackSampler(const CodeMap& code, SampleLog& log);

  static void OnSignal(int number, siginfo_t* about, void* context);
  void Handle(const siginfo_t& about, const ucontext_t& context);
  std::optional<uint32_t> WeighTimerSignal(Thread& thread, const siginfo_t& about);
  void VaryPeriod(Thread& thread);
  absl::Status StartEvents();
  absl::Status StartTimers();
  absl::Status StartTimer(Thread& thread, clockid_t clock);
  void ChooseCallersClock(bool slept);

  const CodeMap& code_;
  SampleLog& log_;
  std::deque<Thread> threads_;  // The calling thread is the first. None is added after the start.
  std::atomic<uintptr_t> outermost_ = 0;  // It is 0 outside the calls.
  bool uses_events_ = false;

  uint64_t process_clock_at_batch_ns_ = 0;
  int64_t process_cpu_ns_ = 0;
  int64_t late_cpu_ns_ = 0;
  bool samples_late_threads_ = false;

  bool caller_has_slept_ = false;
  // While the caller's timer is on the wall clock: what was left of its period after a batch.
  std::optional<itimerspec> wall_timer_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_STACK_SAMPLER_H_
