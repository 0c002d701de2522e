// Compiles the CUDA source that a TVM module holds if it was built on a machine without a driver.
// TVM leaves that to a callback which only its Python package registers.
#ifndef FARCALL_SERVER_LOADERS_TVM_NVRTC_H_
#define FARCALL_SERVER_LOADERS_TVM_NVRTC_H_

#include <string>

#include "common/value/status.h"

namespace farcall::server::tvm {

// Gives code that all of the device's GPUs can load. It opens NVIDIA's NVRTC library, and is
// kUnsupported without that. Any thread may call it.
absl::StatusOr<std::string> CompileCuda(const std::string& source);

}  // namespace farcall::server::tvm

#endif  // FARCALL_SERVER_LOADERS_TVM_NVRTC_H_
