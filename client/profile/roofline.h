// Measures a device's peak rates, and places a function under them. Any thread may call these.
#ifndef FARCALL_CLIENT_PROFILE_ROOFLINE_H_
#define FARCALL_CLIENT_PROFILE_ROOFLINE_H_

#include <cstdint>
#include <vector>

#include "farcall/profile.h"

namespace farcall::profile {

struct RoofRequest {
  std::string device;  // What tells it from others, beside its target.
  int threads = 1;
  bool is_double = false;
  std::vector<uint64_t> cache_bytes;  // From level 1 up.
  std::vector<int> cpus;              // As in BenchOptions.
  BuildOptions build;                 // Only its compiler and sysroot are used.
  bool may_be_kept = true;
};

struct FoundRoofs {
  Roofline roofline;           // It has no function under it.
  bool was_disturbed = false;  // Other work had the CPUs meanwhile, so the rates may be too low.
};

// The roofs are measured by a small module that this client compiles for the device, and kept in
// the user's cache unless that was disturbed. Failure is thrown.
FoundRoofs FindRoofs(Session& session, const RoofRequest& request, const RunOptions& run);

// `roofline` has the function's rates already. This says what bounds it, if its data has this size.
void PlaceUnderRoofs(uint64_t working_set_bytes, Roofline& roofline);

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_ROOFLINE_H_
