// A stand-in for libcuda and NVML, which lets the CUDA plug-in's own logic run where there is no
// GPU. It shows nothing of how a real driver behaves. It runs no PTX: its kernels are those of
// kernels.c and of this file, by name.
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

// Those of an A100. Every kernel takes kRegisters.
const std::map<CUdevice_attribute, int> kAttributes = {
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 64 << 10},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 164 << 10},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 163 << 10},
    {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1 << 10}};
constexpr int kRegisters = 64;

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
  int most_shared_bytes = 48 << 10;
};

void WriteTo(float* x, int64_t index) {
  if (index > 0) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  x[std::min<int64_t>(index, 0)] = 1;
}

// Of the launch that is running.
struct {
  unsigned blocks, threads, shared_bytes;
} launch;

void BlockSums(const float* x, float* sums, int n) {
  if (launch.shared_bytes < launch.threads * sizeof(float)) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  std::fill_n(sums, launch.blocks, 0.0F);
  for (int i = 0; i < n; ++i) sums[i / launch.threads] += x[i];
}

struct alignas(8) Float2 {
  float x, y;
};
struct Filter {
  signed char sign;
  alignas(16) float weights[4];
  int16_t taps[3];
  int64_t offset;
};

void Apply(float* y, Filter filter, Float2 bias) {
  y[0] = static_cast<float>(filter.sign) * (filter.weights[0] + 10 * filter.weights[3]) + bias.y;
  y[1] = static_cast<float>(filter.taps[2] + filter.offset) + bias.x;
}

// That of tvm_modules.py.
void AddOne(const float* a, float* b) {
  for (unsigned i = 0; i < launch.blocks * launch.threads; ++i) b[i] = a[i] + 1;
}

void Fill(float* y) { std::fill_n(y, launch.blocks * launch.threads, 1.0F); }

struct Span {
  CUdeviceptr data;
  int size;
};

template <int kFactor>
void Scale(Span x) {
  for (int i = 0; i < x.size; ++i) OnHost<float>(x.data)[i] *= kFactor;
}

std::map<std::string, Kernel> kernels = {{"block_sums", Kernel(BlockSums)},
                                         {"_Z5applyPf6Filter6float2", Kernel(Apply)},
                                         {"fill", Kernel(Fill)},
                                         {"add_one_kernel", Kernel(AddOne)},
                                         {"_ZN4demo5scaleIfLj2EEEvNS_4SpanIT_EE", Kernel(Scale<2>)},
                                         {"_ZN4demo5scaleIfLj3EEEvNS_4SpanIT_EE", Kernel(Scale<3>)},
                                         {"_ZN4demo5scaleIfLj5EEEvNS_4SpanIT_EE", Kernel(Scale<5>)},
                                         {"vector_sum", Kernel(vector_sum)},
                                         {"matmul", Kernel(matmul)},
                                         {"add_to", Kernel(add_to)},
                                         {"skip_last", Kernel(skip_last)},
                                         {"write_to", Kernel(WriteTo)},
                                         {"await_change", Kernel(await_change)},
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
  const auto found = kAttributes.find(attribute);
  return Give(value, found == kAttributes.end() ? 8 : found->second);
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
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) return Give(value, kRegisters);
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return Give(value, 1024);
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return Give(value, 0);
  return Give(value, reinterpret_cast<Kernel*>(function)->most_shared_bytes);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return Give(&reinterpret_cast<Kernel*>(function)->most_shared_bytes, value);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int threads,
                                                     size_t shared_bytes) {
  return Give(blocks, std::min({32, 2048 / threads, (64 << 10) / (kRegisters * threads),
                                (164 << 10) / (static_cast<int>(shared_bytes) + 1024)}));
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned x,
                        unsigned y, unsigned z, unsigned shared_bytes, CUstream, void** parameters,
                        void**) {
  if (State() != CUDA_SUCCESS) return State();
  const Kernel& kernel = *reinterpret_cast<Kernel*>(function);
  if (x * y * z > 1024 || std::cmp_greater(shared_bytes, kernel.most_shared_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  launch = {blocks, x, shared_bytes};
  kernel.run(kernel.function, parameters);
  return CUDA_SUCCESS;
}

// What TVM's runtime needs too. It must have compiled any source.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::string_view kFatbin = "\x50\xed\x55\xba";
  if (std::string_view(static_cast<const char*>(image)).starts_with(kFatbin)) {
    return Give(module, new CUmod_st);
  }
  char log[64];
  void* values[] = {log};
  return cuModuleLoadDataEx(module, image, 1, nullptr, values);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* how, CUfunction function, void** parameters,
                          void** extra) {
  return cuLaunchKernel(function, how->gridDimX, how->gridDimY, how->gridDimZ, how->blockDimX,
                        how->blockDimY, how->blockDimZ, how->sharedMemBytes, how->hStream,
                        parameters, extra);
}
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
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
