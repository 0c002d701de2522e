// The client's part in building OpenCL C, which the device's driver compiles.
#ifndef FARCALL_CLIENT_COMPILE_OPENCL_H_
#define FARCALL_CLIENT_COMPILE_OPENCL_H_

#include "client/compile/compile.h"

namespace farcall::compile {

// Makes one file that has all that the driver needs: `source` with its headers in place, the macros
// of -D and -U, and the other flags as the options to build it with.
absl::StatusOr<Library> BundleOpenCl(const std::filesystem::path& source, const Options& options);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_OPENCL_H_
