// The worker's devices. A driver is opened only when it is first needed, because that can take a
// second. Every function is thread-safe.
#ifndef FARCALL_SERVER_DEVICES_REGISTRY_H_
#define FARCALL_SERVER_DEVICES_REGISTRY_H_

#include <vector>

#include "server/devices/device.h"

namespace farcall::server {

// Call it first, if at all.
void TurnAcceleratorsOff();

// Never empty: a failure says why there are none.
absl::StatusOr<std::vector<Accelerator*>> AcceleratorsOf(DLDeviceType type);

// Each is ready for use by the calling thread.
absl::StatusOr<Accelerator*> FindAccelerator(DLDevice place);
absl::StatusOr<Device*> FindDevice(DLDevice place);

// Waits for every accelerator that has been found. After a failure the worker must end.
absl::Status SynchronizeAccelerators();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_DEVICES_REGISTRY_H_
