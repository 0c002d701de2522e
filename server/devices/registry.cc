#include "server/devices/registry.h"

#include <atomic>
#include <map>

#include "absl/synchronization/mutex.h"
#include "server/devices/cpu.h"
#include "server/plugin/plugin.h"

namespace farcall::server {
namespace {

using Accelerators = absl::StatusOr<std::vector<Accelerator*>>;

struct Registry {
  absl::Mutex mutex;
  bool off ABSL_GUARDED_BY(mutex) = false;
  std::map<DLDeviceType, Accelerators> by_type ABSL_GUARDED_BY(mutex);
  std::map<Accelerator*, DLDevice> in_use ABSL_GUARDED_BY(mutex);
  absl::Status abandoned ABSL_GUARDED_BY(mutex);
  std::atomic<bool> any_in_use = false;  // Every call asks.
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

Accelerators OpenDriver(DLDeviceType type) {
  const auto* kind = std::ranges::find(internal::kDevices, type, &internal::NamedDevice::type);
  if (type == kDLCPU || kind == std::end(internal::kDevices)) {
    return absl::NotFoundError("it knows cpu, cuda:N and opencl:N");
  }
  const absl::StatusOr<Driver*> driver = OpenPlugin<Driver>(kind->name);
  if (!driver.ok()) {
    return absl::NotFoundError(
        Cat("it ", driver.status().message(), "; install a server that was built with it"));
  }
  Accelerators found = (*driver)->Open();
  if (found.ok() && found->empty()) return absl::NotFoundError("the driver finds none");
  return found;
}

absl::Status NoSuchDevice(DLDevice place, absl::string_view why) {
  return Failure(ErrorKind::kUnsupported, "the server has no device ", ToString(place), ": ", why);
}

Accelerators OpenOnce(DLDevice wanted) {
  Registry& registry = TheRegistry();
  const absl::MutexLock lock(&registry.mutex);
  if (registry.off) return NoSuchDevice(wanted, "its owner gave --no-accelerators");
  const auto [entry, is_new] = registry.by_type.try_emplace(wanted.device_type);
  if (is_new) entry->second = OpenDriver(wanted.device_type);
  if (entry->second.ok()) return entry->second;
  return NoSuchDevice(wanted, entry->second.status().message());
}

}  // namespace

void TurnAcceleratorsOff() {
  Registry& registry = TheRegistry();
  const absl::MutexLock lock(&registry.mutex);
  registry.off = true;
}

Accelerators AcceleratorsOf(DLDeviceType type) { return OpenOnce({type, 0}); }

absl::StatusOr<Accelerator*> FindAccelerator(DLDevice place) {
  FARCALL_ASSIGN_OR_RETURN(const std::vector<Accelerator*> all, OpenOnce(place));
  if (place.device_id < 0 || std::cmp_greater_equal(place.device_id, all.size())) {
    const DLDevice last = {place.device_type, static_cast<int>(all.size()) - 1};
    return NoSuchDevice(place, Cat("its last of that kind is ", ToString(last)));
  }
  Accelerator* found = all[place.device_id];
  Registry& registry = TheRegistry();
  const absl::MutexLock lock(&registry.mutex);
  FARCALL_RETURN_IF_ERROR(WithContext(found->Activate(), ToString(place)));
  registry.in_use.emplace(found, place);
  registry.any_in_use = true;
  return found;
}

absl::StatusOr<Device*> FindDevice(DLDevice place) {
  if (internal::Same(place, kCpu)) return &Cpu();
  return FindAccelerator(place);
}

bool AnyAcceleratorInUse() { return TheRegistry().any_in_use; }

void AbandonAccelerators(const absl::Status& why) {
  Registry& registry = TheRegistry();
  const absl::MutexLock lock(&registry.mutex);
  registry.abandoned.Update(why);
}

absl::Status SynchronizeAccelerators() {
  Registry& registry = TheRegistry();
  if (!registry.any_in_use) return absl::OkStatus();
  const absl::MutexLock lock(&registry.mutex);
  FARCALL_RETURN_IF_ERROR(registry.abandoned);
  for (const auto& [accelerator, place] : registry.in_use) {
    FARCALL_RETURN_IF_ERROR(WithContext(accelerator->Synchronize(), ToString(place)));
  }
  return absl::OkStatus();
}

}  // namespace farcall::server
