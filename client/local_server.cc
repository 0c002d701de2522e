#include "client/local_server.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace farcall::client {
namespace {

std::filesystem::path FindServer() {
  constexpr const char* kName = "farcall-server";
  const std::filesystem::path beside = OwnFolder().parent_path() / "bin" / kName;
  return access(beside.c_str(), X_OK) == 0 ? beside : kName;
}

// False if the other end closes first.
bool AwaitLine(const Fd& from) {
  for (char next = 0; next != '\n';) {
    const ssize_t count = read(from.get(), &next, 1);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
  }
  return true;
}

}  // namespace

wire::Address LocalServer::AddressIn(const TemporaryFolder& folder) {
  return {.socket = folder.path() / "socket"};
}

absl::StatusOr<std::shared_ptr<LocalServer>> LocalServer::Start(std::filesystem::path program) {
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
  if (!AwaitLine(output.read_end)) {
    return Failure(ErrorKind::kUnavailable, program.string(),
                   " did not start; its stderr says why");
  }
  return std::make_shared<LocalServer>(std::move(folder), *std::move(process),
                                       std::move(input.write_end));
}

LocalServer::~LocalServer() {
  // A forked child may hold the lifeline too, so closing it is not enough.
  kill(process_.pid(), SIGTERM);
  process_.Wait();
}

}  // namespace farcall::client
