// A kernel's part of a profile. Only the worker's main thread may call these functions.
#ifndef FARCALL_SERVER_LOADERS_KERNELS_REPORT_H_
#define FARCALL_SERVER_LOADERS_KERNELS_REPORT_H_

#include <span>

#include "farcall/v1/profile.pb.h"
#include "server/devices/device.h"
#include "server/ipc/operand.h"

namespace farcall::server::kernels {

void ReportResources(const KernelResources& resources, v1::Profile& profile);

// Times copying one call's inputs to their device, and its outputs back, for about `budget_ns`. It
// copies scratch tensors, so the operands stay as they are.
absl::Status ReportTransfers(std::span<const Operand> operands, uint64_t budget_ns,
                             v1::KernelProfile& profile);

}  // namespace farcall::server::kernels

#endif  // FARCALL_SERVER_LOADERS_KERNELS_REPORT_H_
