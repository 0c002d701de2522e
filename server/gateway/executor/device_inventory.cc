#include "server/gateway/executor/device_inventory.h"

#include "server/gateway/base/log.h"
#include "server/gateway/executor/grants.h"

namespace farcall::server {
namespace {

constexpr std::chrono::seconds kDriverTimeout{60};
constexpr std::chrono::seconds kEmptyListLife{5};

}  // namespace

absl::StatusOr<v1::DeviceList> DeviceInventory::ListAccelerators() {
  if (config_.no_accelerators) return v1::DeviceList();
  // Before the lock, so that those who wait for one listing share even its failure.
  const Clock::time_point asked = Clock::now();
  const absl::MutexLock lock(&mutex_);
  std::string grants_version = GrantsVersion(config_);
  if (list_ && ((asked < expiry_ && grants_version == grants_version_) || scheduler_.in_use())) {
    return *list_;
  }

  BackgroundHooks hooks(scheduler_);
  hooks.participant().UseAllDevices();
  hooks.participant().set_busy(true);
  FARCALL_ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, executors_.Take());
  executor->Attach(hooks, {});
  FARCALL_RETURN_IF_ERROR(hooks.Interruption(0));
  const absl::StatusOr<v1::DeviceList> found =
      executor->ListAccelerators({.timeout = kDriverTimeout});

  list_ = found.value_or(v1::DeviceList());
  grants_version_ = std::move(grants_version);
  expiry_ = Clock::now();
  if (found.ok()) {
    expiry_ = found->devices().empty() ? expiry_ + kEmptyListLife : Clock::time_point::max();
  } else {
    Log(Level::kError, "driver_failed", {{"message", Cat(found.status().message())}});
    // Or a driver that hangs would hold up every listing.
    if (KindOf(found.status()) == ErrorKind::kTimedOut) expiry_ += 5 * kDriverTimeout;
  }
  return *list_;
}

}  // namespace farcall::server
