// Compiles CUDA C++ into a cubin for one of a server's GPUs.
#ifndef FARCALL_CLIENT_COMPILE_CUDA_H_
#define FARCALL_CLIENT_COMPILE_CUDA_H_

#include "client/compile/compile.h"

namespace farcall::compile {

// `architecture` is the GPU's: "sm_90". Of `options`, the compiler and the flags are used.
absl::StatusOr<Library> BuildCubin(const std::filesystem::path& source,
                                   const std::string& architecture, const Options& options);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_CUDA_H_
