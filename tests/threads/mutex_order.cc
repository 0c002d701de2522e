// Linked into builds with ThreadSanitizer. Debian's abseil is not instrumented, so the sanitizer
// does not see what an absl::Mutex orders. These stand in front of its functions and tell it. They
// are hidden, so gRPC's own locks do not pass through them.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <string>

#include "absl/synchronization/mutex.h"

#define FARCALL_QUOTE_(text) #text
#define FARCALL_QUOTE(text) FARCALL_QUOTE_(text)

namespace {

// `member` is the end of the mangled name, from the class on.
template <typename Function>
Function* AbseilFunction(const char* member) {
  const std::string space = FARCALL_QUOTE(ABSL_OPTION_INLINE_NAMESPACE_NAME);
  const std::string name = "_ZN4absl" + std::to_string(space.size()) + space + member;
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name.c_str()));
}

}  // namespace

void absl::Mutex::Lock() {
  static auto* const real = AbseilFunction<void(Mutex*)>("5Mutex4LockEv");
  real(this);
  __tsan_acquire(this);
}

bool absl::Mutex::TryLock() {
  static auto* const real = AbseilFunction<bool(Mutex*)>("5Mutex7TryLockEv");
  if (!real(this)) return false;
  __tsan_acquire(this);
  return true;
}

void absl::Mutex::Unlock() {
  static auto* const real = AbseilFunction<void(Mutex*)>("5Mutex6UnlockEv");
  __tsan_release(this);
  real(this);
}
