#include "server/worker/meters.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <ctime>

namespace farcall::server {
namespace {

constexpr std::pair<const char*, perf_hw_id> kCounters[] = {
    {"cycles", PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_COUNT_HW_INSTRUCTIONS},
    {"cache_misses", PERF_COUNT_HW_CACHE_MISSES},
    {"branch_misses", PERF_COUNT_HW_BRANCH_MISSES},
};

static_assert(std::size(kCounters) == std::size(CounterReading().values));

// The kernel takes the two times of a reading a moment apart.
constexpr double kLeastShareCounted = 0.99;

uint64_t ReadClockNs(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

rusage UsageOfThread() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

// A child that the function waits for does its work, as another thread would.
uint64_t CpuNsWithChildren() {
  rusage usage = {};
  getrusage(RUSAGE_CHILDREN, &usage);
  const auto ns = [](timeval time) {
    return (time.tv_sec * uint64_t{1'000'000} + time.tv_usec) * 1000;
  };
  return ReadClockNs(CLOCK_PROCESS_CPUTIME_ID) + ns(usage.ru_utime) + ns(usage.ru_stime);
}

uint64_t Excess(uint64_t a, uint64_t b) { return a - std::min(a, b); }

}  // namespace

uint64_t ThreadUsage::NoiseNs() const {
  // A kernel that does not count waiting may count CPU time in coarse ticks.
  if (!wait_ns) return 0;
  uint64_t lost_ns = Excess(wall_ns, thread_cpu_ns);
  if (sleeps != 0) lost_ns = std::min(lost_ns, *wait_ns);
  return Excess(lost_ns, Excess(process_cpu_ns, thread_cpu_ns));
}

bool CounterReading::IsCompleteSince(const CounterReading& earlier) const {
  const auto ran_ns = static_cast<double>(running_ns - earlier.running_ns);
  return ran_ns > 0 &&
         ran_ns >= kLeastShareCounted * static_cast<double>(enabled_ns - earlier.enabled_ns);
}

Meters::Meters() : schedstat_(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)) {}

void Meters::SetCounting(bool is_on) {
  if (counters_.empty()) return;
  ioctl(counters_[0].second.get(), is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void Meters::OpenCounters() {
  if (!counters_.empty()) return;
  for (const auto& [name, event] : kCounters) {
    perf_event_attr wanted = {};
    wanted.size = sizeof(wanted);
    wanted.type = PERF_TYPE_HARDWARE;
    wanted.config = event;
    wanted.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    // A pinned group never takes turns with other groups, so its counts are not estimates.
    wanted.disabled = wanted.pinned = counters_.empty();
    wanted.exclude_kernel = wanted.exclude_hv = 1;
    const int leader = counters_.empty() ? -1 : counters_[0].second.get();
    Fd counter(static_cast<int>(
        syscall(SYS_perf_event_open, &wanted, 0, -1, leader, PERF_FLAG_FD_CLOEXEC)));
    if (counter.valid()) counters_.emplace_back(name, std::move(counter));
  }
}

// The wall clock is read last here and first in Stop, so that no reading is taken for lost time.
void Meters::Start() {
  const rusage usage = UsageOfThread();
  at_start_.sleeps = usage.ru_nvcsw;
  at_start_.preemptions = usage.ru_nivcsw;
  at_start_.wait_ns = ReadWait();
  at_start_.process_cpu_ns = CpuNsWithChildren();
  at_start_.thread_cpu_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
  if (!counters_.empty()) {
    ioctl(counters_[0].second.get(), PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
    ioctl(counters_[0].second.get(), PERF_EVENT_IOC_ENABLE, 0);
  }
  at_start_.wall_ns = ReadClockNs(CLOCK_MONOTONIC);
}

void Meters::Stop(ipc::Lap& lap) {
  ThreadUsage span;
  span.wall_ns = ReadClockNs(CLOCK_MONOTONIC) - at_start_.wall_ns;
  if (!counters_.empty()) ReadCounters(lap);
  span.thread_cpu_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - at_start_.thread_cpu_ns;
  span.process_cpu_ns = CpuNsWithChildren() - at_start_.process_cpu_ns;
  if (const auto now = ReadWait(); now && at_start_.wait_ns) {
    span.wait_ns = *now - *at_start_.wait_ns;
    lap.set_wait_ns(*span.wait_ns);
  }
  const rusage usage = UsageOfThread();
  span.sleeps = usage.ru_nvcsw - at_start_.sleeps;
  span.preemptions = usage.ru_nivcsw - at_start_.preemptions;
  lap.set_cpu_ns(span.process_cpu_ns);
  lap.set_preemptions(span.preemptions);
  lap.set_noise_ns(span.NoiseNs());
}

// The file holds the time spent on a CPU, the time spent waiting for one, and the count of turns on
// one. All are 0 if the kernel does not keep them.
std::optional<uint64_t> Meters::ReadWait() const {
  char text[80] = {};
  if (pread(schedstat_.get(), text, sizeof(text) - 1, 0) <= 0) return std::nullopt;
  uint64_t wait_ns = 0;
  uint64_t turns = 0;
  if (std::sscanf(text, "%*s %" SCNu64 " %" SCNu64, &wait_ns, &turns) != 2 || turns == 0) {
    return std::nullopt;
  }
  return wait_ns;
}

void Meters::ReadCounters(ipc::Lap& lap) {
  const int leader = counters_[0].second.get();
  ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
  CounterReading reading;
  if (read(leader, &reading, sizeof(reading)) <= 0) return;
  // A reset clears the counts, but not the times.
  if (!reading.IsCompleteSince(std::exchange(last_reading_, reading))) return;
  for (size_t i = 0; i < counters_.size(); ++i) {
    (*lap.mutable_counters())[counters_[i].first] = reading.values[i];
  }
}

}  // namespace farcall::server
