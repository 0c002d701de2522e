#include "server/devices/cuda/api.h"

#include "server/plugin/runtime_library.h"

namespace farcall::server::cuda {

absl::Status OpenApi() {
  const RuntimeLibrary library = RuntimeLibrary::Open("libcuda.so.1", RTLD_LOCAL);
  if (library.handle == nullptr) {
    return absl::NotFoundError(Cat("no NVIDIA driver is installed (", library.why_not, ")"));
  }
#define FARCALL_CUDA_SYMBOL(name) #name
#define FARCALL_CUDA_FIND(name)                                                  \
  if (!library.Find(FARCALL_CUDA_SYMBOL(name), api.name)) {                      \
    return absl::NotFoundError("the NVIDIA driver is too old: it lacks " #name); \
  }
  FARCALL_CUDA_FUNCTIONS(FARCALL_CUDA_FIND)
#undef FARCALL_CUDA_FIND
#undef FARCALL_CUDA_SYMBOL
  library.Find("cuFuncGetParamInfo", api.cuFuncGetParamInfo);
  const CUresult code = api.cuInit(0);
  absl::Status started = Check(code, "start the NVIDIA driver");
  if (code != CUDA_ERROR_OPERATING_SYSTEM && code != CUDA_ERROR_UNKNOWN) return started;
  return absl::NotFoundError(
      Cat(started.message(), "; the sandbox may deny it something. If /dev/nvidia-uvm is missing, ",
          "run nvidia-modprobe -u -c=0 and restart the server; else see --allow-read"));
}

absl::Status Check(CUresult code, std::string_view doing) {
  if (code == CUDA_SUCCESS) return absl::OkStatus();
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.cuGetErrorName(code, &name);
  api.cuGetErrorString(code, &meaning);
  ErrorKind kind = ErrorKind::kRaised;
  if (code == CUDA_ERROR_OUT_OF_MEMORY) kind = ErrorKind::kOverQuota;
  if (code == CUDA_ERROR_INVALID_VALUE) kind = ErrorKind::kBadArgument;
  if (name == nullptr || meaning == nullptr) {
    return Failure(kind, "cannot ", doing, ": CUDA's error ", static_cast<int>(code));
  }
  return Failure(kind, "cannot ", doing, ": ", meaning, " (", name, ")");
}

}  // namespace farcall::server::cuda
