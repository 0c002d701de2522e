// The client's part in building OpenCL C, which the device's driver compiles.
#ifndef FARCALL_CLIENT_COMPILE_OPENCL_H_
#define FARCALL_CLIENT_COMPILE_OPENCL_H_

#include "client/compile/compile.h"

namespace farcall::compile {

// A copy of `source` that begins with the macros of `options`, whose flags must all be -D.
absl::StatusOr<Library> DefineMacros(const std::filesystem::path& source, const Options& options);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_OPENCL_H_
