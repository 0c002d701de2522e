#include "client/launch/local_server.h"

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/wire/stream.h"

namespace farcall::client {
namespace {

std::filesystem::path FindServer() {
  constexpr const char* kName = "farcall-server";
  const std::filesystem::path beside = OwnFolder().parent_path() / "bin" / kName;
  return access(beside.c_str(), X_OK) == 0 ? beside : kName;
}

// Waits for the line that a server prints once it is listening.
absl::Status AwaitListening(const Fd& output, const std::string& program,
                            const std::function<bool()>& interrupted) {
  constexpr int kSliceMs = 100;
  constexpr int kMostSlices = 600;
  int slices = 0;
  for (char next = 0; next != '\n';) {
    pollfd wanted = {.fd = output.get(), .events = POLLIN};
    if (poll(&wanted, 1, kSliceMs) > 0) {
      if (read(output.get(), &next, 1) == 1) continue;
      return Failure(ErrorKind::kUnavailable, program, " did not start; its stderr says why");
    }
    if (interrupted && interrupted()) {
      return Failure(ErrorKind::kCancelled, "interrupted while waiting for ", program);
    }
    if (++slices == kMostSlices) {
      return Failure(ErrorKind::kUnavailable, program, " did not start within a minute");
    }
  }
  return absl::OkStatus();
}

}  // namespace

wire::Address LocalServer::AddressIn(const TemporaryFolder& folder) {
  return {.socket = folder.path() / "socket"};
}

absl::StatusOr<std::shared_ptr<LocalServer>> LocalServer::Start(
    std::filesystem::path program, const std::function<bool()>& interrupted) {
  if (program.empty()) program = FindServer();
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  FARCALL_ASSIGN_OR_RETURN(Pipe input, Pipe::Create());
  FARCALL_ASSIGN_OR_RETURN(Pipe output, Pipe::Create());
  // In a group of its own, so that Ctrl-C reaches the client alone.
  absl::StatusOr<Process> process = Process::Start(
      {{program, "--private", "--listen", AddressIn(folder).ToString()},
       {{STDIN_FILENO, input.read_end.get()}, {STDOUT_FILENO, output.write_end.get()}},
       /*own_group=*/true});
  if (!process.ok()) {
    return Failure(ErrorKind::kUnavailable, process.status().message(),
                   "; install it, or connect to a server that is running");
  }
  output.write_end = Fd();
  FARCALL_RETURN_IF_ERROR(AwaitListening(output.read_end, program, interrupted));
  return std::make_shared<LocalServer>(std::move(folder), *std::move(process),
                                       std::move(input.write_end));
}

LocalServer::~LocalServer() {
  // A forked child may hold the lifeline too, so closing it is not enough. SIGTERM would wait
  // until the server has noticed that its session is over.
  kill(process_.pid(), SIGINT);
  kill(process_.pid(), SIGCONT);
  // One that is stuck is killed when `process_` dies.
  const Clock::time_point end = Clock::now() + std::chrono::seconds(5);
  while (!process_.Poll() && Clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace farcall::client
