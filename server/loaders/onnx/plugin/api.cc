#include "server/loaders/onnx/plugin/api.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "common/value/status.h"
#include "server/plugin/runtime_library.h"

namespace farcall::server::onnx {
namespace {

// That of release 1.21, the first in which a model in memory can have weights in files.
constexpr uint32_t kApiVersion = 21;
constexpr int kFatalSeverity = 4;
constexpr int kInvalidProtobuf = 7;

struct ApiBase {
  void* const* (*GetApi)(uint32_t version);  // Null if the library is older.
  const char* (*GetVersionString)();
};

// Each error that it would log also comes back as a status.
void LogNothing(void*, int, const char*, const char*, const char*, const char*) {}

Api OpenApi() {
  // Its makers' builds report on their use over the network, unless they are told not to.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/1);
  RuntimeLibrary library = RuntimeLibrary::Open("libonnxruntime.so", RTLD_LOCAL);
  // A system has the name above only with the headers.
  if (library.handle == nullptr)
    library.handle = dlopen("libonnxruntime.so.1", RTLD_NOW | RTLD_LOCAL);
  const ApiBase* (*get_base)() = nullptr;
  if (library.handle == nullptr || !library.Find("OrtGetApiBase", get_base)) {
    throw Error(ErrorKind::kUnsupported, library.Advice("onnxruntime", "onnxruntime/capi"));
  }
  Api api;
  api.version = get_base()->GetVersionString();
  void* const* const table = get_base()->GetApi(kApiVersion);
  if (table == nullptr) {
    throw Error(ErrorKind::kUnsupported, Cat("the server has ONNX Runtime ", api.version,
                                             "; install onnxruntime 1.", kApiVersion, " or later"));
  }
#define FARCALL_ONNX_RESOLVE(place, result, name, ...) \
  api.name = reinterpret_cast<decltype(api.name)>(table[place]);
  FARCALL_ONNX_ENTRY_POINTS(FARCALL_ONNX_RESOLVE)
#undef FARCALL_ONNX_RESOLVE
  const auto check = [&](Status status) { api.Check(status, ErrorKind::kUnsupported, "start"); };
  check(api.CreateEnvWithCustomLogger(LogNothing, nullptr, kFatalSeverity, "farcall",
                                      &api.environment));
  check(api.DisableTelemetryEvents(api.environment));
  check(api.GetAllocatorWithDefaultOptions(&api.allocator));
  check(api.CreateCpuMemoryInfo(0, 0, &api.host_memory));
  return api;
}

}  // namespace

void Api::Check(Status status, ErrorKind kind, const char* what) const {
  if (status == nullptr) return;
  std::string cause = GetErrorMessage(status);
  if (GetErrorCode(status) == kInvalidProtobuf) kind = ErrorKind::kBadModule;
  ReleaseStatus(status);
  // It has names from the model's file.
  std::ranges::replace_if(cause, absl::ascii_iscntrl, ' ');
  throw Error(kind, Cat("ONNX Runtime cannot ", what, ": ", absl::StripAsciiWhitespace(cause)));
}

const Api& Ort() {
  // Never destroyed: models may be released while the process exits.
  static const Api* const api = new Api(OpenApi());
  return *api;
}

}  // namespace farcall::server::onnx
