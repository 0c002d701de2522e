// A stand-in for libcuda and NVML, which lets the CUDA plug-in's own logic run where there is no
// GPU. It shows nothing of how a real driver behaves. Its kernels are those of kernels.c, by name.
// As a real one does, it gives addresses that the host cannot read, insists on a current context
// and on pinned memory, and keeps failing after a fault.
#include <cuda.h>
#include <fcntl.h>
#include <nvml.h>
#include <sys/file.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

extern "C" {
void vector_sum(const float* a, const float* b, float* c, int n);
void matmul(const float* a, const float* b, float* c, int m, int k, int n);
void add_to(float* x, float step, int n);
void skip_last(const float* a, const float* b, float* c, int n);
void await_change(volatile float* x, float old);
void change_once(volatile float* x, float old);
}

namespace {

using Clock = std::chrono::steady_clock;

constexpr CUdeviceptr kDeviceBit = CUdeviceptr{1} << 62;
constexpr size_t kMemory = 1 << 30;
constexpr std::chrono::microseconds kStrayWork{300};

CUresult fault = CUDA_SUCCESS;
thread_local std::vector<CUcontext> contexts;
std::set<const void*> pinned;
Clock::duration unfinished{0};

CUresult State() {
  return contexts.empty() || contexts.back() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : fault;
}

template <typename T = void>
T* OnHost(CUdeviceptr address) {
  return reinterpret_cast<T*>(address ^ kDeviceBit);
}

template <typename T>
T Read(void* parameter) {
  if constexpr (std::is_pointer_v<T>) {
    return OnHost<std::remove_pointer_t<T>>(Read<CUdeviceptr>(parameter));
  } else {
    return *static_cast<T*>(parameter);
  }
}

struct Kernel {
  template <typename... Params>
  explicit Kernel(void (*function)(Params...))
      : sizes{sizeof(Params)...},  // NOLINT(bugprone-sizeof-expression)
        function(reinterpret_cast<void*>(function)),
        run([](void* erased, void** parameters) {
          const auto next = [&] { return *parameters++; };
          std::apply(reinterpret_cast<void (*)(Params...)>(erased),
                     std::tuple<Params...>{Read<Params>(next())...});
        }) {}

  std::vector<size_t> sizes;
  void* function;
  void (*run)(void*, void**);
};

void WriteTo(float* x, int64_t index) {
  if (index > 0) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  x[0] = 1;
}

std::map<std::string, Kernel> kernels = {
    {"vector_sum", Kernel(vector_sum)},  {"matmul", Kernel(matmul)},
    {"add_to", Kernel(add_to)},          {"skip_last", Kernel(skip_last)},
    {"write_to", Kernel(WriteTo)},       {"await_change", Kernel(await_change)},
    {"change_once", Kernel(change_once)}};

template <typename T, typename Value>
CUresult Give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

CUresult Copy(void* to, const void* from, size_t size, bool allowed = true) {
  if (!allowed) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(to, from, size);
  return State();
}

}  // namespace

struct CUctx_st {};
struct CUmod_st {};
struct CUstream_st {
  unsigned flags;
};
struct CUevent_st {
  Clock::time_point time;
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult code, const char** text) {
  return Give(text, code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "ERROR");
}
CUresult cuGetErrorString(CUresult, const char** text) {
  return Give(text, "the stand-in says no");
}

CUresult cuDeviceGetCount(int* count) { return Give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int number) { return Give(device, number); }
CUresult cuDeviceTotalMem(size_t* size, CUdevice) { return Give(size, kMemory); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return std::strncpy(name, "Stand-in", size), CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char*, int, CUdevice) { return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return Give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0 : 8);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  // This file in the working directory stands for exclusive mode. The lock lasts as the process
  // does.
  const int exclusive = open("exclusive_mode", O_RDONLY | O_CLOEXEC);
  if (exclusive >= 0 && flock(exclusive, LOCK_EX | LOCK_NB) != 0)
    return CUDA_ERROR_DEVICE_UNAVAILABLE;
  return Give(context, new CUctx_st);
}
CUresult cuCtxSetCurrent(CUcontext context) {
  contexts.resize(std::max<size_t>(contexts.size(), 1));
  return Give(&contexts.back(), context);
}
CUresult cuCtxPushCurrent(CUcontext context) { return contexts.push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return contexts.pop_back(), CUDA_SUCCESS; }
CUresult cuCtxSynchronize() {
  std::this_thread::sleep_for(std::exchange(unfinished, {}));
  return State();
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Give(stream, new CUstream_st{flags});
}
CUresult cuStreamSynchronize(CUstream) { return State(); }
CUresult cuEventCreate(CUevent* event, unsigned) { return Give(event, new CUevent_st); }
CUresult cuEventRecord(CUevent event, CUstream) { return event->time = Clock::now(), State(); }
CUresult cuEventSynchronize(CUevent) { return State(); }
CUresult cuEventElapsedTime(float* ms, CUevent first, CUevent last) {
  return Give(ms, std::chrono::duration<float, std::milli>(last->time - first->time).count());
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  if (size > kMemory) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(std::malloc(size)) ^ kDeviceBit;
  return State();
}
CUresult cuMemFree(CUdeviceptr address) { return std::free(OnHost(address)), State(); }
CUresult cuMemAllocHost(void** memory, size_t size) {
  pinned.insert(*memory = std::malloc(size));
  return State();
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream) {
  return Copy(OnHost(to), from, size, pinned.contains(from));
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream) {
  return Copy(to, OnHost(from), size, pinned.contains(to));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) {
  return Copy(OnHost(to), OnHost(from), size);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
  if (stream->flags == CU_STREAM_NON_BLOCKING) unfinished += kStrayWork;
  std::memset(OnHost(to), byte, size);
  return State();
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*,
                            void** values) {
  const std::string_view text = static_cast<const char*>(image);
  if (text.starts_with("\177ELF") || text.find(".version") != text.npos)
    return Give(module, new CUmod_st);
  std::strcpy(static_cast<char*>(values[0]), "line 1: missing .version");
  return CUDA_ERROR_INVALID_PTX;
}
CUresult cuModuleUnload(CUmodule module) { return delete module, State(); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  if (!kernels.contains(name)) return CUDA_ERROR_NOT_FOUND;
  return Give(function, reinterpret_cast<CUfunction>(&kernels.at(name)));
}
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t*, size_t* size) {
  const std::vector<size_t>& sizes = reinterpret_cast<Kernel*>(function)->sizes;
  return index < sizes.size() ? Give(size, sizes[index]) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned x, unsigned y,
                        unsigned z, unsigned, CUstream, void** parameters, void**) {
  if (State() != CUDA_SUCCESS) return State();
  if (x * y * z > 1024) return CUDA_ERROR_INVALID_VALUE;
  const Kernel& kernel = *reinterpret_cast<Kernel*>(function);
  kernel.run(kernel.function, parameters);
  return CUDA_SUCCESS;
}

nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char*, nvmlDevice_t*) { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t, nvmlClockType_t clock, unsigned* mhz) {
  return *mhz = clock == NVML_CLOCK_SM ? 1400 : 1200, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned* degrees) {
  return *degrees = 88, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t, unsigned long long* reasons) {
  return *reasons = nvmlClocksThrottleReasonSwThermalSlowdown, NVML_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
