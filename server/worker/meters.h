// What Linux and the CPU count about the calling thread while a batch of calls runs.
#ifndef FARCALL_SERVER_WORKER_METERS_H_
#define FARCALL_SERVER_WORKER_METERS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "common/posix/file.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// How a thread spent a span of time.
struct ThreadUsage {
  // The time in which the thread had work to do, but the host ran another process or another
  // virtual machine. What the function may have caused itself, by sleeping or by starting more
  // threads than there are CPUs, is not noise.
  uint64_t NoiseNs() const;

  uint64_t wall_ns = 0;
  uint64_t thread_cpu_ns = 0;       // Linux leaves a hypervisor's steal time out of this.
  uint64_t process_cpu_ns = 0;      // Of all threads.
  std::optional<uint64_t> wait_ns;  // Ready to run, but without a CPU. Not every kernel says.
  uint64_t sleeps = 0;              // Voluntary context switches.
  uint64_t preemptions = 0;         // Involuntary ones.
};

// What read() gives for a group of hardware counters. See perf_event_open(2).
struct CounterReading {
  // Whether the group counted for all of the time since `earlier`. A CPU with two kinds of cores
  // has counters for each kind, and a group stands still while its thread is on the other kind.
  bool IsCompleteSince(const CounterReading& earlier) const;

  uint64_t count = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  uint64_t values[4] = {};
};

// A Stopwatch owns it. The thread that makes it must make all the calls.
class Meters {
 public:
  Meters();

  // Opens those of the hardware counters that the kernel allows, unless they are open.
  void OpenCounters();
  // Stops or continues them, between Start and Stop.
  void SetCounting(bool is_on);

  void Start();
  // Writes what has happened since Start, and leaves out what is unavailable.
  void Stop(ipc::Lap& lap);

 private:
  std::optional<uint64_t> ReadWait() const;
  void ReadCounters(ipc::Lap& lap);

  Fd schedstat_;
  std::vector<std::pair<const char*, Fd>> counters_;  // The first leads the group.
  CounterReading last_reading_;
  ThreadUsage at_start_;  // The totals so far.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_METERS_H_
