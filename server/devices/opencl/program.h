// Builds OpenCL C, and binds its kernels to their arguments.
#ifndef FARCALL_SERVER_DEVICES_OPENCL_PROGRAM_H_
#define FARCALL_SERVER_DEVICES_OPENCL_PROGRAM_H_

#include "server/devices/opencl/queue.h"

namespace farcall::server::opencl {

absl::StatusOr<std::unique_ptr<Program>> BuildProgram(Queue& queue, cl_device_id device,
                                                      const std::string& source,
                                                      const std::string& options);

}  // namespace farcall::server::opencl

#endif  // FARCALL_SERVER_DEVICES_OPENCL_PROGRAM_H_
