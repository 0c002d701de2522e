#include "server/linker/thread_destructors.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <vector>

namespace farcall::server {
namespace {

struct ThreadDestructor {
  void (*destroy)(void*);
  void* object;
  const void* library;  // An address inside it.
};

// Only the main thread uses it.
std::vector<ThreadDestructor>& MainThreadDestructors() {
  static auto* const destructors = new std::vector<ThreadDestructor>;
  return *destructors;
}

int RegisterThreadDestructor(void (*destroy)(void*), void* object, void* library) {
  if (gettid() != getpid()) return abi::__cxa_thread_atexit(destroy, object, library);
  MainThreadDestructors().push_back({destroy, object, library});
  return 0;
}

}  // namespace

void TakeOverThreadDestructors(const ElfFile& elf, ElfEditor& editor) {
  for (const ElfSymbol& symbol : elf.symbols) {
    // Rust calls the C library's, whose name ends in "_impl".
    if (!symbol.defined() && symbol.name.starts_with("__cxa_thread_atexit")) {
      editor.BindTo(symbol, reinterpret_cast<void*>(RegisterThreadDestructor));
    }
  }
}

void RunThreadDestructors(const void* begin, const void* end) {
  std::vector<ThreadDestructor>& all = MainThreadDestructors();
  // A destructor may register another.
  for (;;) {
    const auto last = std::find_if(all.rbegin(), all.rend(), [&](const ThreadDestructor& next) {
      return next.library >= begin && next.library < end;
    });
    if (last == all.rend()) return;
    const ThreadDestructor destructor = *last;
    all.erase(std::next(last).base());
    destructor.destroy(destructor.object);
  }
}

}  // namespace farcall::server
