// The worker's devices. A driver is opened only when it is first needed, because that can take a
// second. Every function is thread-safe.
#ifndef FARCALL_SERVER_DEVICES_REGISTRY_H_
#define FARCALL_SERVER_DEVICES_REGISTRY_H_

#include <vector>

#include "server/devices/device.h"

namespace farcall::server {

// Keeps every driver closed, for --no-accelerators. Call it before the other functions.
void TurnAcceleratorsOff();

// Gives at least one accelerator, or else an error that says why there is none.
absl::StatusOr<std::vector<Accelerator*>> AcceleratorsOf(DLDeviceType type);

// Both give a device that the calling thread can use at once.
absl::StatusOr<Accelerator*> FindAccelerator(DLDevice place);
absl::StatusOr<Device*> FindDevice(DLDevice place);

// Waits for every accelerator that has been found. After a failure the worker must end.
absl::Status SynchronizeAccelerators();
bool AnyAcceleratorInUse();
// Makes SynchronizeAccelerators fail from now on, because their memory cannot be trusted.
void AbandonAccelerators(const absl::Status& why);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_DEVICES_REGISTRY_H_
