// Lays a kernel's arguments out as its language does. Any thread may call these functions.
#ifndef FARCALL_SERVER_LOADERS_KERNELS_ARGUMENTS_H_
#define FARCALL_SERVER_LOADERS_KERNELS_ARGUMENTS_H_

#include <span>

#include "common/types/signature.h"
#include "server/devices/device.h"

namespace farcall::server::kernels {

// What a kernel gets for one parameter of a signature.
struct Passing {
  KernelParameter::Kind kind;
  size_t size;  // Of the parameter itself, in bytes.
};

// It fails for a type that kernels for this kind of device cannot take.
absl::StatusOr<Passing> PassingOf(const types::Parameter& parameter, DLDeviceType language);

// Adds the arguments, and the shared memory, to a call on `place`. `values` has one for each of the
// signature's parameters, which they fit.
absl::Status AddArguments(const types::Signature& signature, const types::Bindings& bindings,
                          std::span<const FarcallValue> values, DLDevice place, KernelCall& call);

}  // namespace farcall::server::kernels

#endif  // FARCALL_SERVER_LOADERS_KERNELS_ARGUMENTS_H_
