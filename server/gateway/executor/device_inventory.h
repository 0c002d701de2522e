// The list of the machine's devices, which a worker makes by opening every driver.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_DEVICE_INVENTORY_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_DEVICE_INVENTORY_H_

#include <optional>
#include <string>

#include "server/gateway/executor/spare_executor.h"

namespace farcall::server {

// A list that has an accelerator is kept until the device files or the granted libraries change. A
// list with none is made again after a few seconds, and one whose driver crashed at once, because a
// driver may be loaded or mended while the server runs.
//
// The Gateway owns it, and any thread may call it. The constructor's arguments must outlive it.
class DeviceInventory {
 public:
  DeviceInventory(const Config& config, SpareExecutor& executors, DeviceScheduler& scheduler)
      : config_(config), executors_(executors), scheduler_(scheduler) {}

  // Lists the accelerators. If a driver crashes or hangs, that is logged and the list is empty. It
  // fails only if no worker can be started. The first listing waits for a benchmark's turn to end.
  absl::StatusOr<v1::DeviceList> ListAccelerators();

 private:
  const Config& config_;
  SpareExecutor& executors_;
  DeviceScheduler& scheduler_;

  absl::Mutex mutex_;  // Held while a worker makes the list.
  std::optional<v1::DeviceList> list_ ABSL_GUARDED_BY(mutex_);
  std::string grants_version_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point expiry_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_DEVICE_INVENTORY_H_
