// What the machine and the container allow this server, from which its default limits follow.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_CAPACITY_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_CAPACITY_H_

#include <cstdint>

namespace farcall::server {

struct Capacity {
  // Reads the limits of this process's cgroups, of version 1 or 2, and of all above them.
  static Capacity OfThisProcess();

  uint64_t memory = 0;             // The RAM, or less under a cgroup's limit.
  bool memory_is_limited = false;  // By a cgroup.
  uint64_t processes = UINT64_MAX;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_CAPACITY_H_
