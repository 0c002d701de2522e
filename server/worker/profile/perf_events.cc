#include "server/worker/profile/perf_events.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "common/posix/file.h"

namespace farcall::server {
namespace {

constexpr int kTrapOfPerfEvent = 6;  // TRAP_PERF, which glibc's headers lack.

// In user mode only, which needs the least privilege.
int OpenOnThisThread(perf_event_attr wanted) {
  wanted.size = sizeof(wanted);
  wanted.exclude_kernel = wanted.exclude_hv = 1;
  return static_cast<int>(syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

}  // namespace

// The signal came in Linux 5.13. At first it killed a thread that blocked it, and could be lost.
absl::Status CheckKernelSendsSamples() {
  utsname system = {};
  if (uname(&system) == 0 && strverscmp(system.release, "6.1") >= 0) return absl::OkStatus();
  return Failure(ErrorKind::kUnsupported,
                 "sampling by perf_event_open needs Linux 6.1, and this is ", system.release);
}

int OpenSamplingEvent(uint64_t period_ns) {
  perf_event_attr wanted = {};
  wanted.type = PERF_TYPE_SOFTWARE;
  wanted.config = PERF_COUNT_SW_TASK_CLOCK;
  wanted.sample_period = period_ns;
  wanted.sigtrap = wanted.remove_on_exec = 1;
  return OpenOnThisThread(wanted);
}

void SetSamplingPeriod(int event, uint64_t period_ns) {
  ioctl(event, PERF_EVENT_IOC_PERIOD, &period_ns);
}

bool IsFromPerfEvent(const siginfo_t& about) { return about.si_code == kTrapOfPerfEvent; }

std::string WhyNoPerfEvent(int error) {
  switch (error) {
    case EACCES:
      return "the device forbids perf_event_open; set its kernel.perf_event_paranoid to 2";
    case EPERM:
      return "the server's container or service forbids perf_event_open";
    case ENOSYS:
      return "the device's kernel or emulator has no perf_event_open";
    default:
      return Cat("perf_event_open failed: ", std::strerror(error));
  }
}

std::string WhyNoHardwareCounters() {
  perf_event_attr wanted = {};
  wanted.type = PERF_TYPE_HARDWARE;
  wanted.config = PERF_COUNT_HW_CPU_CYCLES;
  wanted.disabled = 1;
  const int counter = OpenOnThisThread(wanted);
  const int error = errno;
  if (Fd(counter).valid()) return "";
  if (error != ENOENT && error != ENODEV && error != EOPNOTSUPP) return WhyNoPerfEvent(error);
  return "Linux has no counters for this CPU, as in most virtual machines";
}

}  // namespace farcall::server
