#include "server/gateway/limits/memory_budget.h"

#include "common/value/status.h"

namespace farcall::server {

absl::StatusOr<std::shared_ptr<void>> MemoryBudget::ChargeTo(DLDevice device, uint64_t size) {
  const std::string name = ToString(device);
  const absl::MutexLock lock(&mutex);
  const uint64_t others = used_by_device.contains(name) ? used_by_device[name] : 0;
  if (size > device_limit - others) {
    return Failure(ErrorKind::kOverQuota, "a tensor of ", size, " bytes does not fit on ", name,
                   ": the server allows ", device_limit, " (--max-device-memory), and ", others,
                   " are in use");
  }
  used_by_device[name] += size;
  return std::shared_ptr<void>(nullptr, [this, name, size](void*) {
    const absl::MutexLock releasing(&mutex);
    used_by_device[name] -= size;
    if (used_by_device[name] == 0) used_by_device.erase(name);
  });
}

}  // namespace farcall::server
