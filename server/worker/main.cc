// farcall-worker, which only farcall-server starts. ipc/launch.h has its arguments.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <memory>

#include "common/wire/codec.h"
#include "server/devices/registry.h"
#include "server/ipc/launch.h"
#include "server/linker/variable_watch.h"
#include "server/worker/address_layout.h"
#include "server/worker/crash_report.h"
#include "server/worker/machine.h"
#include "server/worker/sandbox/sandbox.h"
#include "server/worker/worker.h"

namespace farcall::server {
namespace {

absl::StatusOr<Mapping> MapInherited(int number) {
  const Fd file(number);
  const off_t size = lseek(number, 0, SEEK_END);
  if (size <= 0) return ErrnoFailure("the shared memory is missing");
  return Mapping::Shared(file, size);
}

// Caches and TLBs look at more of an address than its place within a page. Each worker has the
// arena at the same low bits, so that the sides of a comparison can have the same placement. It
// stays mapped until the worker ends.
absl::StatusOr<char*> MapArena() {
  constexpr size_t kAlignment = 256 << 20;
  const Fd file(ipc::kArenaFd);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size <= 0) return ErrnoFailure("the shared memory is missing");
  size_t room = size + kAlignment;
  void* start = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start != MAP_FAILED) {
    start = mmap(std::align(kAlignment, size, start, room), size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_NORESERVE | MAP_FIXED, file.get(), 0);
  }
  if (start == MAP_FAILED) return ErrnoFailure("cannot map the tensors' memory");
  return static_cast<char*>(start);
}

absl::Status Run(int argc, char** argv) {
  const std::optional<ipc::Launch> launch = ipc::Launch::FromWords({argv + 1, argv + argc});
  if (!launch) return BadArgument("this program is a part of farcall-server, which starts it");
  // Debian's abseil has this debugging aid on, and it takes a backtrace at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  EnterNamespacesIfWanted(*launch);
  if (launch->layout != 0) ShiftAddresses(launch->layout);
  fcntl(ipc::kDoorbellFd, F_SETFD, FD_CLOEXEC);

  FARCALL_ASSIGN_OR_RETURN(const Mapping control_memory, MapInherited(ipc::kControlFd));
  FARCALL_ASSIGN_OR_RETURN(char* const arena, MapArena());
  auto& control = *reinterpret_cast<ipc::Control*>(control_memory.data());
  WriteCrashReportsTo(control.crash_report, argv[0]);
  if (chdir(launch->folder.c_str()) != 0) {
    return ErrnoFailure(Cat("cannot enter ", launch->folder.string()));
  }

  OpenPageMap();
  if (!launch->accelerators) TurnAcceleratorsOff();
  GatewayLink gateway(control, Fd(ipc::kDoorbellFd), Duration(launch->poll_ns));
  ipc::Answer first;
  DescribeMachine(first.mutable_hello());
  const absl::Status confined = Confine(*launch, first.mutable_hello());
  if (!confined.ok()) wire::Encode(confined, first.mutable_error());
  gateway.Answer(first);
  if (!confined.ok()) _exit(EXIT_FAILURE);
  Worker(gateway, arena).Serve();
}

}  // namespace
}  // namespace farcall::server

int main(int argc, char** argv) try {
  farcall::ThrowIfError(farcall::server::Run(argc, argv));
  return EXIT_FAILURE;
} catch (const std::exception& error) {
  std::fprintf(stderr, "farcall-worker: %s\n", error.what());
  return EXIT_FAILURE;
}
