// What the tensors of all sessions may take together, and what they take now.
#ifndef FARCALL_SERVER_GATEWAY_LIMITS_MEMORY_BUDGET_H_
#define FARCALL_SERVER_GATEWAY_LIMITS_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "farcall/dtype.h"

namespace farcall::server {

// The Gateway owns it, and any thread may use it.
struct MemoryBudget {
  // Counts `size` bytes against an accelerator, for as long as the token lives.
  absl::StatusOr<std::shared_ptr<void>> ChargeTo(DLDevice device, uint64_t size);

  const uint64_t limit;                      // On the host.
  const uint64_t device_limit = UINT64_MAX;  // On each accelerator.
  std::atomic<uint64_t> used = 0;            // On the host. Each Arena adds its own blocks.
  absl::Mutex mutex;
  std::map<std::string, uint64_t> used_by_device ABSL_GUARDED_BY(mutex);
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_LIMITS_MEMORY_BUDGET_H_
