// Canaries on each side of the tensors on accelerators, as ipc/guards.h has for those on the host.
// The gateway cannot read that memory, so the worker alone writes and checks them.
//
// Any thread may allocate, and drop a tensor. The rest is for the worker's main thread.
#ifndef FARCALL_SERVER_WORKER_DEVICE_GUARDS_H_
#define FARCALL_SERVER_WORKER_DEVICE_GUARDS_H_

#include <span>
#include <string_view>

#include "common/wire/codec.h"
#include "server/ipc/operand.h"

namespace farcall::server {

// A tensor on an accelerator, between canaries.
absl::StatusOr<Tensor> AllocateGuarded(const wire::Layout& layout);

// Waits for the accelerators, and fails if `function` wrote outside one of `operands`, or outside a
// tensor that was allocated since ForgetNewTensors. Damage that may have gone past the canaries
// makes the worker end, so that no tensor that it reached is used again.
absl::Status CheckDeviceGuards(std::string_view function, std::span<const Operand> operands);
void ForgetNewTensors();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_DEVICE_GUARDS_H_
