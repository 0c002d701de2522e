/* Preloaded into a whole program, it writes a backtrace to the file $FARCALL_CRASH_REPORT if the
 * program is about to die of a fault. The program's children do not get it, and the program sees
 * neither the variables nor the handler. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

enum { kMostFrames = 32 };

/* glibc's own, under the name that this file does not take. */
extern int GlibcSigaction(int, const struct sigaction*, struct sigaction*) __asm__("__sigaction");

static const int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
static const char* report_path;
static pid_t program;

struct Walk {
  int report;
  uintptr_t trampoline; /* Where the handler returns to. It is 0 once the walk has passed that. */
  int frames;
};

/* Writes "FILE\tOFFSET\tSYMBOL", with the offset that addr2line takes. */
static _Unwind_Reason_Code WriteFrame(struct _Unwind_Context* context, void* state) {
  struct Walk* walk = state;
  uintptr_t pc = _Unwind_GetIP(context);
  if (walk->trampoline != 0) {
    if ((pc | 1) == (walk->trampoline | 1)) walk->trampoline = 0; /* Thumb code sets that bit. */
    return _URC_NO_REASON;
  }
  if (walk->frames++ > 0) --pc; /* A return address may already be in the next function. */
  Dl_info place;
  struct link_map* file = NULL;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  if (dladdr1((void*)pc, &place, (void**)&file, RTLD_DL_LINKMAP) == 0) return _URC_NO_REASON;
  const char* slash = strrchr(place.dli_fname, '/');
  char line[512];
  const int length = snprintf(
      line, sizeof(line), "%.100s\t%jx\t%.300s\n", slash != NULL ? slash + 1 : place.dli_fname,
      (uintmax_t)(pc - file->l_addr), place.dli_sname != NULL ? place.dli_sname : "");
  return write(walk->report, line, length) < 0 || walk->frames >= kMostFrames ? _URC_END_OF_STACK
                                                                              : _URC_NO_REASON;
}

static void OnFatalSignal(int number) {
  if (getpid() == program) {
    struct Walk walk = {open(report_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                        (uintptr_t)__builtin_return_address(0), 0};
    if (walk.report >= 0) _Unwind_Backtrace(WriteFrame, &walk);
  }
  raise(number);
}

static const struct sigaction kReport = {.sa_handler = OnFatalSignal,
                                         .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESETHAND};

/* To the program, the handler is the default action. Rust's runtime, for one, looks at that. */
int sigaction(int sig, const struct sigaction* act, struct sigaction* oact) {
  for (size_t i = 0; i < sizeof(kFatalSignals) / sizeof(*kFatalSignals); ++i) {
    if (sig == kFatalSignals[i] && act != NULL && act->sa_handler == SIG_DFL) {
      act = &kReport;
    }
  }
  const int result = GlibcSigaction(sig, act, oact);
  if (result == 0 && oact != NULL && oact->sa_handler == OnFatalSignal) {
    *oact = (struct sigaction){.sa_handler = SIG_DFL};
  }
  return result;
}

__attribute__((constructor)) static void Install(void) {
  report_path = getenv("FARCALL_CRASH_REPORT");
  program = getpid();
  unsetenv("FARCALL_CRASH_REPORT");
  unsetenv("LD_PRELOAD");
  unsetenv("QEMU_SET_ENV");
  static char spare_stack[128 << 10];
  const stack_t stack = {spare_stack, 0, sizeof(spare_stack)};
  sigaltstack(&stack, NULL);
  for (size_t i = 0; i < sizeof(kFatalSignals) / sizeof(*kFatalSignals); ++i) {
    struct sigaction before;
    GlibcSigaction(kFatalSignals[i], NULL, &before);
    if (before.sa_handler == SIG_DFL) GlibcSigaction(kFatalSignals[i], &kReport, NULL);
  }
}
