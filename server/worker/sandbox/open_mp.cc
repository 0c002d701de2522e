// Lets LLVM's OpenMP runtime start in the sandbox, which has no /dev/shm.
//
// The runtime records itself in a shared memory object, only so that a second copy in the same
// process can complain, and it aborts if it cannot. The worker exports this shm_open, which gives
// it private memory instead. Any other name goes to the C library, and so to the sandbox.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <string_view>

// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int shm_open(const char* name, int flags, mode_t mode) {
  if (std::string_view(name).starts_with("/__KMP_REGISTERED_LIB_")) {
    if ((flags & O_CREAT) != 0) return memfd_create("openmp", MFD_CLOEXEC);
    errno = ENOENT;
    return -1;
  }
  static void* const next = dlsym(RTLD_NEXT, "shm_open");
  return reinterpret_cast<decltype(&shm_open)>(next)(name, flags, mode);
}
