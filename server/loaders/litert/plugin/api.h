// The part of LiteRT's C API that Farcall uses, found at run time. LiteRT's wheel has no headers.
#ifndef FARCALL_SERVER_LOADERS_LITERT_PLUGIN_API_H_
#define FARCALL_SERVER_LOADERS_LITERT_PLUGIN_API_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>

#include "server/loaders/litert/engine.h"

namespace farcall::server::litert {

using Status = int;  // 0 is success.
using Handle = void*;

inline constexpr size_t kMaxRank = 8;
inline constexpr int kCpuAccelerator = 1;
inline constexpr int kStringElement = 5;
inline constexpr int kBuiltinOperatorEvent = 2;

struct Layout {
  unsigned rank : 7;
  bool has_strides : 1;
  int32_t sizes[kMaxRank];
  uint32_t strides[kMaxRank];
};

struct BufferType {
  int element;
  Layout layout;
};

// An operator of the caller's. Each callback first gets the `self` that it was registered with.
struct CustomKernel {
  Status (*start)(void* self, const void* options, size_t size);
  Status (*plan)(void* self, size_t input_count, const Layout* inputs, size_t output_count,
                 Layout* outputs);
  Status (*run)(void* self, size_t input_count, const Handle* inputs, size_t output_count,
                Handle* outputs);
  Status (*finish)(void* self);
};

struct ProfilerEvent {
  const char* tag;
  int type;
  uint64_t begin_us;
  uint64_t elapsed_us;
  size_t memory[6];
  uint64_t operator_index;
  uint64_t subgraph;
  int source;
};

// Each is the symbol "LiteRt" and its name. A `signature` is an index.
#define FARCALL_LITERT_ENTRY_POINTS(X)                                                            \
  X(Status, GetRuntimeAbiVersion, const char** version)                                           \
  X(Status, CreateEnvironment, int option_count, const void* options, Handle* made)               \
  X(Status, CreateModelFromBuffer, Handle environment, const void* data, size_t size,             \
    Handle* made)                                                                                 \
  X(void, DestroyModel, Handle model)                                                             \
  X(Status, CreateOptions, Handle* made)                                                          \
  X(void, DestroyOptions, Handle options)                                                         \
  X(Status, SetOptionsHardwareAccelerators, Handle options, int accelerators)                     \
  X(Status, CreateOpaqueOptions, const char* key, void* payload, void (*destroy)(void*),          \
    Handle* made)                                                                                 \
  X(Status, AddOpaqueOptions, Handle options, Handle taken)                                       \
  X(Status, AddCustomOpKernelOption, Handle options, const char* name, int version,               \
    const CustomKernel* kernel, void* self)                                                       \
  X(Status, CreateCompiledModel, Handle environment, Handle model, Handle options, Handle* made)  \
  X(void, DestroyCompiledModel, Handle compiled)                                                  \
  X(Status, CompiledModelResizeInputTensorNonStrict, Handle compiled, size_t signature,           \
    size_t input, const int* sizes, size_t rank)                                                  \
  X(Status, GetCompiledModelOutputTensorLayouts, Handle compiled, size_t signature, size_t count, \
    Layout* layouts, bool allocate)                                                               \
  X(Status, CreateTensorBufferFromHostMemory, const BufferType* type, void* data, size_t size,    \
    void (*deallocate)(void*), Handle* made)                                                      \
  X(void, DestroyTensorBuffer, Handle buffer)                                                     \
  X(Status, GetTensorBufferTensorType, Handle buffer, BufferType* type)                           \
  X(Status, GetTensorBufferSize, Handle buffer, size_t* size)                                     \
  X(Status, GetTensorBufferHostMemory, Handle buffer, void** data)                                \
  X(Status, CompiledModelGetProfiler, Handle compiled, Handle* profiler)                          \
  X(Status, StartProfiler, Handle profiler)                                                       \
  X(Status, GetNumProfilerEvents, Handle profiler, int* count)                                    \
  X(Status, GetProfilerEvents, Handle profiler, int count, ProfilerEvent* events)                 \
  X(Status, RunCompiledModel, Handle compiled, size_t signature, size_t input_count,              \
    Handle* inputs, size_t output_count, Handle* outputs)

struct Api {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define FARCALL_LITERT_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  FARCALL_LITERT_ENTRY_POINTS(FARCALL_LITERT_DECLARE)
#undef FARCALL_LITERT_DECLARE

  std::string version;  // Of the ABI. The library does not give its release.
  Handle environment = nullptr;
};

// Opens libLiteRt.so the first time. Throws kUnsupported, saying what to install.
const Api& LiteRt();

// Both throw kUnsupported for what LiteRT cannot describe.
Layout LayoutOf(const Shape& shape);
BufferType TypeOf(const Buffer& buffer);

// LiteRT's functions return only a code, and print the cause to stderr among their chatter. While
// one of these exists, it takes what is printed there, and no other thread can make one.
class Transcript {
 public:
  Transcript();
  Transcript(const Transcript&) = delete;
  Transcript& operator=(const Transcript&) = delete;
  ~Transcript();

  // Throws "LiteRT cannot `what`: ", and the errors that were printed, unless `status` is success.
  void Check(Status status, ErrorKind kind, const char* what) const;

 private:
  std::lock_guard<std::mutex> lock_;
  FILE* const real_stderr_;
};

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_PLUGIN_API_H_
