// Tells devices apart, for results that are compared with those of another run.
#ifndef FARCALL_CLIENT_WORKLOAD_DEVICE_NAME_H_
#define FARCALL_CLIENT_WORKLOAD_DEVICE_NAME_H_

#include <string>

#include "farcall/session.h"

namespace farcall::workload {

// What the device is, for people: "Cortex-A76, 4 cores, aarch64-linux-gnu, features 3fa2c1". Two
// devices of one model have the same name. It waits, and throws a farcall::Error if it fails.
std::string NameOfDevice(Session& session, DLDevice device);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_DEVICE_NAME_H_
