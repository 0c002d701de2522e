// Describes the machine as the worker sees it. Under a launcher, the gateway's may differ.
// These are for the worker's main thread.
#ifndef FARCALL_SERVER_WORKER_MACHINE_H_
#define FARCALL_SERVER_WORKER_MACHINE_H_

#include "farcall/v1/info.pb.h"

namespace farcall::server {

// Fills in the target and the CPU.
void DescribeMachine(v1::ServerInfo* info);

// Opens every driver, and lists the devices that they have.
void ListAccelerators(v1::DeviceList* list);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_MACHINE_H_
