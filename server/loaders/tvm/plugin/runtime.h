// TVM's runtime libraries, opened on first use and reached through their stable C ABI alone, so
// that the plug-in links against neither.
#ifndef FARCALL_SERVER_LOADERS_TVM_PLUGIN_RUNTIME_H_
#define FARCALL_SERVER_LOADERS_TVM_PLUGIN_RUNTIME_H_

#include <exception>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#include "farcall/error.h"

namespace farcall::server::tvm {

// What the plug-in calls in libtvm_ffi.
#define FARCALL_TVM_ENTRY_POINTS(X)     \
  X(AnyViewToOwnedAny)                  \
  X(BytesFromByteArray)                 \
  X(EnvSetDLPackManagedTensorAllocator) \
  X(EnvSetStream)                       \
  X(ErrorMoveFromRaised)                \
  X(ErrorSetRaisedFromCStr)             \
  X(FunctionCreate)                     \
  X(FunctionGetGlobal)                  \
  X(FunctionSetGlobal)                  \
  X(GetTypeInfo)                        \
  X(GetVersion)                         \
  X(ObjectDecRef)                       \
  X(StringFromByteArray)                \
  X(TypeGetOrAllocIndex)

struct Runtime {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FARCALL_TVM_MEMBER(name) decltype(&TVMFFI##name) name = nullptr;
  FARCALL_TVM_ENTRY_POINTS(FARCALL_TVM_MEMBER)
#undef FARCALL_TVM_MEMBER

  // Why libtvm_runtime is not open; empty if it is. Modules built with TVM-FFI alone do without it.
  std::string why_no_libtvm_runtime;
  std::string why_no_cuda;  // The same for libtvm_runtime_cuda.
};

// Thread-safe. Throws kUnsupported, saying what to install, if libtvm_ffi cannot be opened.
const Runtime& Ffi();

// The count of a new object: one strong reference, and the weak one that all strong ones share.
inline constexpr uint64_t kSoleOwner = 1 | uint64_t{1} << 32;

// An owned TVM value.
class Any {
 public:
  Any() = default;
  explicit Any(TVMFFIAny owned) : raw_(owned) {}
  Any(Any&& other) noexcept : raw_(other.Detach()) {}
  Any& operator=(Any other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Any() {
    if (raw_.type_index >= kTVMFFIStaticObjectBegin) Ffi().ObjectDecRef(raw_.v_obj);
  }

  // Takes over a reference. Null gives none.
  static Any Adopt(TVMFFIObjectHandle object);
  static Any Copy(const TVMFFIAny& view);
  static Any String(std::string_view text);

  const TVMFFIAny& raw() const { return raw_; }
  bool is_none() const { return raw_.type_index == kTVMFFINone; }
  // For a function of the C ABI to fill, while the value is none.
  TVMFFIAny* out() { return &raw_; }
  TVMFFIAny Detach() { return std::exchange(raw_, {}); }

 private:
  TVMFFIAny raw_{};
};

inline TVMFFIAny Integer(int64_t number, TVMFFITypeIndex type = kTVMFFIInt) {
  TVMFFIAny made{};
  made.type_index = type;
  made.v_int64 = number;
  return made;
}

inline std::string_view View(const TVMFFIByteArray& bytes) { return {bytes.data, bytes.size}; }

// Throws the error that TVM has just reported on this thread, as "ValueError: its message".
[[noreturn]] void ThrowRaised();
// The reverse, for a Farcall function that TVM called. ThrowRaised restores the kind.
void SetRaised(ErrorKind kind, const char* message);

// Runs `body` for a caller in TVM, and reports as its C ABI does.
template <typename Body>
int SafeCall(Body&& body) {
  try {
    body();
    return 0;
  } catch (const Error& error) {
    SetRaised(error.kind(), error.what());
  } catch (const std::exception& error) {
    SetRaised(ErrorKind::kRaised, error.what());
  }
  return -1;
}

inline void Check(int code) {
  if (code != 0) ThrowRaised();
}

inline Any Call(const Any& function, std::span<const TVMFFIAny> args) {
  Any result;
  TVMFFIObject* callee = function.raw().v_obj;
  Check(TVMFFIFunctionGetCellPtr(callee)->safe_call(
      callee, args.data(), static_cast<int32_t>(args.size()), result.out()));
  return result;
}

inline Any Call(const Any& function, std::initializer_list<TVMFFIAny> args) {
  return Call(function, std::span(args.begin(), args.size()));
}

// A function in TVM's global registry. Throws kNotFound.
Any Global(std::string_view name);

}  // namespace farcall::server::tvm

#endif  // FARCALL_SERVER_LOADERS_TVM_PLUGIN_RUNTIME_H_
