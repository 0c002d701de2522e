// Finds the libraries of NVIDIA's toolkit, which is seldom where the system looks.
#ifndef FARCALL_SERVER_LOADERS_TVM_CUDA_TOOLKIT_H_
#define FARCALL_SERVER_LOADERS_TVM_CUDA_TOOLKIT_H_

#include "common/value/status.h"
#include "server/plugin/runtime_library.h"

namespace farcall::server::tvm {

// Looks where RuntimeLibrary::Open does, and if it is not there, in the toolkit's usual place.
inline RuntimeLibrary OpenFromToolkit(const std::string& name) {
  RuntimeLibrary library = RuntimeLibrary::Open(name, RTLD_LOCAL);
  if (library.handle == nullptr && library.why_not.find("No such file") != std::string::npos) {
    library.handle = dlopen(Cat("/usr/local/cuda/lib64/", name).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

}  // namespace farcall::server::tvm

#endif  // FARCALL_SERVER_LOADERS_TVM_CUDA_TOOLKIT_H_
