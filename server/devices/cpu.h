// The host's processor, as a Device.
#ifndef FARCALL_SERVER_DEVICES_CPU_H_
#define FARCALL_SERVER_DEVICES_CPU_H_

#include "server/devices/device.h"

namespace farcall::server {

Device& Cpu();

// The monotonic clock.
uint64_t NowNs();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_DEVICES_CPU_H_
