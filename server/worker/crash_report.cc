#include "server/worker/crash_report.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/debugging/internal/demangle.h"
#include "absl/debugging/symbolize.h"
#include "server/linker/shared_library.h"
#include "server/worker/guard_pages.h"

namespace farcall::server {
namespace {

constexpr int kMostFrames = 24;
// At most: a sanitizer's backtrace(), the handler, and the trampoline that the handler returns to.
constexpr int kHandlerFrames = 3;
// The process is damaged, so the report itself may hang.
constexpr unsigned kReportSeconds = 2;
// How far past the stack's limit a frame with a large array may reach.
constexpr uintptr_t kStackReach = 256 << 20;

std::span<char> unwritten;
uintptr_t stack_top = 0;
uintptr_t stack_size = 0;
int fatal_signal = 0;

void Say(std::string_view text) {
  const size_t count = std::min(text.size(), unwritten.size());
  std::memcpy(unwritten.data(), text.data(), count);
  unwritten = unwritten.subspan(count);
}

std::string_view Detail(const siginfo_t& about) {
  if (about.si_signo != SIGSEGV || about.si_code <= 0) return "";
  const std::string_view overrun = GuardPages::Explain(about.si_addr);
  if (!overrun.empty()) return overrun;
  const auto address = reinterpret_cast<uintptr_t>(about.si_addr);
  if (address < static_cast<uintptr_t>(getpagesize())) return "a null pointer was used";
  const uintptr_t depth = stack_top - address;
  return depth > stack_size / 2 && depth < stack_size + kStackReach ? "stack overflow" : "";
}

struct CodePlace {
  std::string_view file;  // Empty if the code is in none.
  bool in_module = false;
  ptrdiff_t offset = 0;
  const char* function = nullptr;  // Its mangled name, if that is known.
};

CodePlace PlaceOf(const char* pc) {
  Dl_info found;
  if (dladdr(pc, &found) == 0) return {};
  const std::string_view path = found.dli_fname;
  const std::string_view file = path.substr(path.rfind('/') + 1);
  const auto [module, function] = SharedLibrary::Describe(pc);
  return {module.empty() ? file : module, !module.empty(),
          pc - static_cast<const char*>(found.dli_fbase),
          function.empty() ? found.dli_sname : function.data()};
}

// Gives the offset in the file, which addr2line takes, and never the address.
void SayFrame(const char* pc) {
  char name[256];
  Say("  at ");
  const CodePlace place = PlaceOf(pc);
  // Symbolize reads the loaded file, which for a module may be a copy that is gone. Under qemu it
  // finds nothing. Its demangler is the only one that a signal handler may call.
  const bool found = (!place.in_module && absl::Symbolize(pc, name, sizeof(name))) ||
                     (place.function != nullptr &&
                      absl::debugging_internal::Demangle(place.function, name, sizeof(name)));
  const char* function = found ? name : place.function;
  Say(function != nullptr ? function : "?");
  if (!place.file.empty()) {
    Say(" (");
    Say(place.file);
    Say("+0x");
    Say({name, std::to_chars(name, std::end(name), place.offset, 16).ptr});
    Say(")");
  }
  Say("\n");
}

// Leaves out the frames that led to the module, which are always the same.
void SayBacktrace(std::span<void*> frames) {
  const auto in_module = [](void* pc) { return PlaceOf(static_cast<char*>(pc)).in_module; };
  const auto entry = std::find_if(frames.rbegin(), frames.rend(), in_module);
  if (entry != frames.rend()) frames = {frames.begin(), entry.base()};
  for (size_t i = 0; i < frames.size(); ++i) {
    // A return address may already be in the next function.
    SayFrame(static_cast<const char*>(frames[i]) - (i == 0 ? 0 : 1));
  }
}

void Die(int) {
  signal(fatal_signal, SIG_DFL);
  raise(fatal_signal);
}

void OnFatalSignal(int number, siginfo_t* about, void*) {
  static std::atomic<pid_t> reporter = 0;
  if (pid_t first = 0; reporter.compare_exchange_strong(first, gettid())) {
    fatal_signal = number;
    signal(SIGALRM, Die);
    alarm(kReportSeconds);
    Say(Detail(*about));
    Say("\n");
    void* frames[kHandlerFrames + kMostFrames];
    void** const end = frames + backtrace(frames, std::size(frames));
    const char* back = static_cast<char*>(__builtin_return_address(0));
#if defined(__arm__)
    back -= reinterpret_cast<uintptr_t>(back) & 1;  // It marks Thumb code, and backtrace drops it.
#endif
    void** const trampoline = std::find(frames, end, back);
    SayBacktrace({trampoline == end ? frames : trampoline + 1, end});
  } else if (first != gettid()) {
    sleep(kReportSeconds);
  }
  Die(0);
}

}  // namespace

void WriteCrashReportsTo(std::span<char> page, const char* program) {
  unwritten = page;
  absl::InitializeSymbolizer(program);
  void* frame = nullptr;
  backtrace(&frame, 1);  // Its first call loads a library, which a handler must not.

  rlimit limit = {};
  getrlimit(RLIMIT_STACK, &limit);
  stack_size = limit.rlim_cur;
  stack_top = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  static char spare_stack[256 << 10];
  const stack_t stack = {spare_stack, 0, sizeof(spare_stack)};
  sigaltstack(&stack, nullptr);

  struct sigaction action = {};
  action.sa_sigaction = OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}) {
    sigaction(number, &action, nullptr);
  }
}

}  // namespace farcall::server
