// Where kernels run, and so where the local tensors that they are called with are uploaded to. Any
// thread may call these functions.
#ifndef FARCALL_CLIENT_SESSION_KERNEL_DEVICE_H_
#define FARCALL_CLIENT_SESSION_KERNEL_DEVICE_H_

#include <filesystem>

#include "absl/strings/ascii.h"
#include "farcall/tensor.h"

namespace farcall::client {

// The first device of the kind that a file of kernels is for. For any other file, the CPU.
inline DLDevice DeviceForFile(const std::filesystem::path& file) {
  const std::string kind = absl::AsciiStrToLower(file.extension().string());
  if (kind == ".cl") return {kDLOpenCL, 0};
  const bool is_cuda = kind == ".cu" || kind == ".ptx" || kind == ".cubin";
  return is_cuda ? DLDevice{kDLCUDA, 0} : kCpu;
}

// A kernel runs on the device of its own kind that has one of its arguments, or else at `home`.
inline DLDevice DeviceForCall(DLDevice home, PackedArgs args) {
  for (size_t i = 0; home.device_type != kDLCPU && i < args.size(); ++i) {
    if (!args[i].IsObjectRef<Tensor>()) continue;
    const DLDevice place = args[i].As<Tensor>().device();
    if (place.device_type == home.device_type) return place;
  }
  return home;
}

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_KERNEL_DEVICE_H_
