#include "server/worker/meters.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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

uint64_t Preemptions() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

// Of all threads.
uint64_t CpuNs() {
  timespec used = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return used.tv_sec * uint64_t{1'000'000'000} + used.tv_nsec;
}

}  // namespace

Meters::Meters() : schedstat_(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)) {}

void Meters::OpenCounters() {
  for (const auto& [name, event] : kCounters) {
    perf_event_attr wanted = {};
    wanted.size = sizeof(wanted);
    wanted.type = PERF_TYPE_HARDWARE;
    wanted.config = event;
    wanted.read_format = PERF_FORMAT_GROUP;
    // A pinned group counts all of the time, or else cannot be read: it is never an estimate.
    wanted.disabled = wanted.pinned = counters_.empty();
    wanted.exclude_kernel = wanted.exclude_hv = 1;
    const int leader = counters_.empty() ? -1 : counters_[0].second.get();
    Fd counter(static_cast<int>(
        syscall(SYS_perf_event_open, &wanted, 0, -1, leader, PERF_FLAG_FD_CLOEXEC)));
    if (counter.valid()) counters_.emplace_back(name, std::move(counter));
  }
}

void Meters::Start() {
  wait_ns_ = ReadWait();
  switches_ = Preemptions();
  cpu_ns_ = CpuNs();
  if (counters_.empty()) return;
  ioctl(counters_[0].second.get(), PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
  ioctl(counters_[0].second.get(), PERF_EVENT_IOC_ENABLE, 0);
}

void Meters::Stop(ipc::Lap& lap) {
  if (!counters_.empty()) ReadCounters(lap);
  lap.set_cpu_ns(CpuNs() - cpu_ns_);
  lap.set_preemptions(Preemptions() - switches_);
  if (const auto now = ReadWait(); now && wait_ns_) lap.set_wait_ns(*now - *wait_ns_);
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

void Meters::ReadCounters(ipc::Lap& lap) const {
  const int leader = counters_[0].second.get();
  ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
  uint64_t count_and_values[1 + std::size(kCounters)] = {};
  if (read(leader, count_and_values, sizeof(count_and_values)) <= 0) return;
  for (size_t i = 0; i < counters_.size(); ++i) {
    (*lap.mutable_counters())[counters_[i].first] = count_and_values[1 + i];
  }
}

}  // namespace farcall::server
