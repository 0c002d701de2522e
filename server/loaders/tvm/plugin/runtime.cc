// Finds and opens TVM's libraries, and carries errors across their C ABI.
#include "server/loaders/tvm/plugin/runtime.h"

#include <dlfcn.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "common/value/status.h"
#include "server/loaders/tvm/cuda_toolkit.h"

namespace farcall::server::tvm {
namespace {

// The type of a TVM error that began as a Farcall one is this, then the name of its kind.
constexpr std::string_view kOwnErrorPrefix = "farcall.";

// Generated code leaves the runtime's symbols undefined, so they are made global.
RuntimeLibrary Open(std::string_view name) { return RuntimeLibrary::Open(name, RTLD_GLOBAL); }

template <typename Function>
void Resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function != nullptr) return;
  throw Error(ErrorKind::kUnsupported,
              Cat("the server's libtvm_ffi.so lacks ", name, "; install a newer apache-tvm-ffi"));
}

void CheckVersion(const Runtime& runtime) {
  TVMFFIVersion version;
  runtime.GetVersion(&version);
  // Before 1.0, TVM-FFI changes its minor version when it breaks its ABI.
  if (version.major == TVM_FFI_VERSION_MAJOR && version.minor == TVM_FFI_VERSION_MINOR) return;
  throw Error(ErrorKind::kUnsupported,
              Cat("the server's libtvm_ffi.so is version ", version.major, ".", version.minor,
                  ", but Farcall was built for ", TVM_FFI_VERSION_MAJOR, ".", TVM_FFI_VERSION_MINOR,
                  "; install that version, or rebuild Farcall against this one"));
}

// Gives the reason why it cannot be opened, or nothing. The system does not look in the runtimes'
// folders for the libraries that it needs, so those are opened first.
std::string OpenCudaRuntime() {
  const RuntimeLibrary driver = RuntimeLibrary::Open("libcuda.so.1", RTLD_LOCAL);
  if (driver.handle == nullptr) return Cat("no NVIDIA driver is installed (", driver.why_not, ")");
  const RuntimeLibrary cudart = OpenFromToolkit("libcudart.so.13");
  const RuntimeLibrary cuda = Open("libtvm_runtime_cuda.so");
  if (cuda.handle != nullptr) return "";
  return cudart.handle == nullptr && cuda.why_not.find(cudart.name) != std::string::npos
             ? cudart.Advice("nvidia-cuda-runtime", "nvidia/cu13/lib")
             : cuda.Advice("apache-tvm", "tvm/lib");
}

Runtime OpenRuntime() {
  // libtvm_ffi may install a SIGSEGV handler, which would displace the worker's crash report.
  struct sigaction on_segfault = {};
  sigaction(SIGSEGV, nullptr, &on_segfault);
  const absl::Cleanup restore = [&] { sigaction(SIGSEGV, &on_segfault, nullptr); };

  const RuntimeLibrary ffi = Open("libtvm_ffi.so");
  if (ffi.handle == nullptr) {
    throw Error(ErrorKind::kUnsupported,
                Cat(ffi.Advice("apache-tvm-ffi", "tvm_ffi/lib"),
                    ". What TVM compiles may need libtvm_runtime.so too, from apache-tvm"));
  }
  Runtime runtime;
#define FARCALL_TVM_RESOLVE(name) Resolve(ffi.handle, "TVMFFI" #name, runtime.name);
  FARCALL_TVM_ENTRY_POINTS(FARCALL_TVM_RESOLVE)
#undef FARCALL_TVM_RESOLVE
  CheckVersion(runtime);

  if (const RuntimeLibrary core = Open("libtvm_runtime.so"); core.handle == nullptr) {
    runtime.why_no_libtvm_runtime = core.Advice("apache-tvm", "tvm/lib");
  } else {
    Open("libtvm_runtime_extra.so");  // Optional: the tvm.contrib functions, such as sorting.
    runtime.why_no_cuda = OpenCudaRuntime();
  }
  return runtime;
}

}  // namespace

const Runtime& Ffi() {
  // Never destroyed: values may be released while the process exits.
  static const Runtime* const runtime = new Runtime(OpenRuntime());
  return *runtime;
}

Any Any::Adopt(TVMFFIObjectHandle object) {
  Any adopted;
  if (object == nullptr) return adopted;
  adopted.raw_.type_index = TVMFFIObjectGetTypeIndex(object);
  adopted.raw_.v_ptr = object;
  return adopted;
}

Any Any::Copy(const TVMFFIAny& view) {
  Any copy;
  Check(Ffi().AnyViewToOwnedAny(&view, copy.out()));
  return copy;
}

Any Any::String(std::string_view text) {
  const TVMFFIByteArray bytes = {text.data(), text.size()};
  Any made;
  Check(Ffi().StringFromByteArray(&bytes, made.out()));
  return made;
}

void ThrowRaised() {
  TVMFFIObjectHandle raised = nullptr;
  Ffi().ErrorMoveFromRaised(&raised);
  const Any owner = Any::Adopt(raised);
  if (raised == nullptr) throw Error(ErrorKind::kRaised, "the function failed and gave no reason");
  const TVMFFIErrorCell& error = *TVMFFIErrorGetCellPtr(raised);
  for (int code = kFarcallOk + 1; code <= kFarcallInternal; ++code) {
    const auto kind = static_cast<ErrorKind>(code);
    if (View(error.kind) == Cat(kOwnErrorPrefix, NameOf(kind))) {
      throw Error(kind, std::string(View(error.message)));
    }
  }
  throw Error(ErrorKind::kRaised, Cat(View(error.kind), ": ", View(error.message)));
}

void SetRaised(ErrorKind kind, const char* message) {
  Ffi().ErrorSetRaisedFromCStr(Cat(kOwnErrorPrefix, NameOf(kind)).c_str(), message);
}

Any Global(std::string_view name) {
  const TVMFFIByteArray bytes = {name.data(), name.size()};
  TVMFFIObjectHandle function = nullptr;
  Check(Ffi().FunctionGetGlobal(&bytes, &function));
  if (function != nullptr) return Any::Adopt(function);
  const std::string& why = Ffi().why_no_libtvm_runtime;
  throw Error(ErrorKind::kNotFound, Cat("TVM's runtime has no global function '", name, "'",
                                        why.empty() ? "" : ", and ", why));
}

}  // namespace farcall::server::tvm
