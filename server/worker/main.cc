// farcall-worker FOLDER POLL_NS, which only farcall-server starts.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "server/worker/last_words.h"
#include "server/worker/worker.h"

namespace farcall::server {
namespace {

absl::StatusOr<Mapping> MapInherited(int number) {
  const Fd file(number);
  const off_t size = lseek(number, 0, SEEK_END);
  if (size <= 0) return ErrnoFailure("the shared memory is missing");
  return Mapping::Shared(file, size);
}

absl::Status Run(int argc, char** argv) {
  int64_t poll_ns = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &poll_ns)) {
    return BadArgument("this program is a part of farcall-server, which starts it");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A core file would hold the whole arena.
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  fcntl(ipc::kDoorbellFd, F_SETFD, FD_CLOEXEC);

  FARCALL_ASSIGN_OR_RETURN(const Mapping control_memory, MapInherited(ipc::kControlFd));
  FARCALL_ASSIGN_OR_RETURN(Mapping arena, MapInherited(ipc::kArenaFd));
  auto& control = *reinterpret_cast<ipc::Control*>(control_memory.data());
  LeaveLastWordsIn(control.last_words, argv[0]);
  if (chdir(argv[1]) != 0) return ErrnoFailure(Cat("cannot enter ", argv[1]));

  GatewayLink gateway(control, Fd(ipc::kDoorbellFd), Duration(poll_ns));
  Worker(gateway, std::move(arena)).Serve();
}

}  // namespace
}  // namespace farcall::server

int main(int argc, char** argv) {
  const absl::Status failure = farcall::server::Run(argc, argv);
  std::fprintf(stderr, "farcall-worker: %s\n", std::string(failure.message()).c_str());
  return EXIT_FAILURE;
}
