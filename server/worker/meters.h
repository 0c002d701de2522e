// What the kernel and the CPU count about the calling thread while a batch runs.
#ifndef FARCALL_SERVER_WORKER_METERS_H_
#define FARCALL_SERVER_WORKER_METERS_H_

#include <optional>
#include <vector>

#include "common/posix/file.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// One thread must make all the calls.
class Meters {
 public:
  Meters();

  // Opens those of the hardware counters that the kernel allows.
  void OpenCounters();

  void Start();
  // Leaves out what is unavailable.
  void Stop(ipc::Lap& lap);

 private:
  std::optional<uint64_t> ReadWait() const;
  void ReadCounters(ipc::Lap& lap) const;

  Fd schedstat_;
  std::vector<std::pair<const char*, Fd>> counters_;  // The first leads the group.
  std::optional<uint64_t> wait_ns_;
  uint64_t switches_ = 0;
  uint64_t cpu_ns_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_METERS_H_
