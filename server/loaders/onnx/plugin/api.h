// The part of ONNX Runtime's C API that Farcall uses, found at run time. Its wheel has no headers.
#ifndef FARCALL_SERVER_LOADERS_ONNX_PLUGIN_API_H_
#define FARCALL_SERVER_LOADERS_ONNX_PLUGIN_API_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "farcall/error.h"

namespace farcall::server::onnx {

using Handle = void*;
using Status = struct OpaqueStatus*;  // Null is success. The caller owns any other.
using Owned = std::unique_ptr<void, void (*)(Handle)>;
using Logger = void (*)(void* self, int severity, const char* category, const char* id,
                        const char* place, const char* message);

enum ValueKind : int { kTensorValue = 1, kSequenceValue, kMapValue };

// The API is one table of functions, which only ever grows. Each is given with its place there.
#define FARCALL_ONNX_ENTRY_POINTS(X)                                                             \
  X(1, int, GetErrorCode, Status status)                                                         \
  X(2, const char*, GetErrorMessage, Status status)                                              \
  X(4, Status, CreateEnvWithCustomLogger, Logger log, void* self, int severity, const char* id,  \
    Handle* made)                                                                                \
  X(6, Status, DisableTelemetryEvents, Handle environment)                                       \
  X(8, Status, CreateSessionFromArray, Handle environment, const void* file, size_t size,        \
    Handle options, Handle* made)                                                                \
  X(9, Status, Run, Handle session, Handle options, const char* const* input_names,              \
    const Handle* inputs, size_t input_count, const char* const* output_names,                   \
    size_t output_count, Handle* outputs)                                                        \
  X(10, Status, CreateSessionOptions, Handle* made)                                              \
  X(14, Status, EnableProfiling, Handle options, const char* file_prefix)                        \
  X(24, Status, SetIntraOpNumThreads, Handle options, int threads)                               \
  X(48, Status, CreateTensorAsOrtValue, Handle allocator, const int64_t* shape, size_t rank,     \
    int element, Handle* made)                                                                   \
  X(49, Status, CreateTensorWithDataAsOrtValue, Handle memory, void* data, size_t size,          \
    const int64_t* shape, size_t rank, int element, Handle* made)                                \
  X(51, Status, GetTensorMutableData, Handle value, void** data)                                 \
  X(53, Status, GetStringTensorDataLength, Handle value, size_t* size)                           \
  X(54, Status, GetStringTensorContent, Handle value, void* bytes, size_t size, size_t* offsets, \
    size_t count)                                                                                \
  X(60, Status, GetTensorElementType, Handle layout, int* element)                               \
  X(61, Status, GetDimensionsCount, Handle layout, size_t* rank)                                 \
  X(62, Status, GetDimensions, Handle layout, int64_t* shape, size_t rank)                       \
  X(65, Status, GetTensorTypeAndShape, Handle value, Handle* made)                               \
  X(67, Status, GetValueType, Handle value, int* kind)                                           \
  X(69, Status, CreateCpuMemoryInfo, int allocator_type, int memory_type, Handle* made)          \
  X(76, Status, AllocatorFree, Handle allocator, void* data)                                     \
  X(78, Status, GetAllocatorWithDefaultOptions, Handle* allocator)                               \
  X(80, Status, GetValue, Handle value, int index, Handle allocator, Handle* made)               \
  X(81, Status, GetValueCount, Handle value, size_t* count)                                      \
  X(82, Status, CreateValue, const Handle* parts, size_t count, int kind, Handle* made)          \
  X(93, void, ReleaseStatus, Status status)                                                      \
  X(95, void, ReleaseSession, Handle session)                                                    \
  X(96, void, ReleaseValue, Handle value)                                                        \
  X(99, void, ReleaseTensorTypeAndShapeInfo, Handle layout)                                      \
  X(100, void, ReleaseSessionOptions, Handle options)                                            \
  X(110, Status, SessionEndProfiling, Handle session, Handle allocator, char** file)             \
  X(130, Status, AddSessionConfigEntry, Handle options, const char* key, const char* value)      \
  X(192, Status, HasValue, Handle value, int* has_value)                                         \
  X(252, Status, GetResizedStringTensorElementBuffer, Handle value, size_t index, size_t size,   \
    char** bytes)

struct Api {
  // Throws "ONNX Runtime cannot `what`: ", and the cause, unless `status` is success.
  void Check(Status status, ErrorKind kind, const char* what) const;

  // NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define FARCALL_ONNX_DECLARE(place, result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  FARCALL_ONNX_ENTRY_POINTS(FARCALL_ONNX_DECLARE)
#undef FARCALL_ONNX_DECLARE

  std::string version;
  Handle environment = nullptr;
  Handle allocator = nullptr;
  Handle host_memory = nullptr;
};

// Opens libonnxruntime.so the first time. Throws kUnsupported, saying what to install.
const Api& Ort();

}  // namespace farcall::server::onnx

#endif  // FARCALL_SERVER_LOADERS_ONNX_PLUGIN_API_H_
