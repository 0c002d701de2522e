// farcall-server: reads the flags, and runs the gateway until it is told to stop.
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "server/gateway/flags.h"
#include "server/gateway/gateway.h"
#include "server/gateway/grpc_server.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<wire::Address> ChooseAddress(const Flags& flags) {
  FARCALL_ASSIGN_OR_RETURN(wire::Address address, wire::Address::Parse(flags.listen));
  FARCALL_ASSIGN_OR_RETURN(const bool is_local, address.IsLocal());
  if (is_local || flags.insecure) return address;
  return BadArgument("refusing to listen on ", address.ToString(),
                     ": whoever can reach it could run code as this user. Pass --insecure if the ",
                     "network is trusted, or keep to loopback and tunnel with ssh -L");
}

// Call it before any thread starts. The descriptor becomes readable on SIGINT or SIGTERM.
Fd PrepareProcess() {
  umask(0077);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);  // If it were ignored, how a worker ended could not be learnt.
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  return Fd(signalfd(-1, &stops, SFD_CLOEXEC));
}

absl::Status Run(Flags flags) {
  FARCALL_RETURN_IF_ERROR(CompleteConfig(flags));
  FARCALL_ASSIGN_OR_RETURN(const wire::Address address, ChooseAddress(flags));
  const Fd stop = PrepareProcess();
  FARCALL_ASSIGN_OR_RETURN(const auto gateway, Gateway::Create(std::move(flags.config)));
  FARCALL_ASSIGN_OR_RETURN(auto server, GrpcServer::Start(*gateway, address));
  std::cout << "listening on " << server->address().ToString() << std::endl;

  pollfd reasons[] = {{stop.get(), POLLIN}, {flags.is_private ? STDIN_FILENO : -1, POLLIN}};
  while (poll(reasons, std::size(reasons), -1) < 0) {
  }
  server.reset();
  if (flags.is_private) rmdir(fs::path(address.socket).parent_path().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace farcall::server

int main(int argc, char** argv) try {
  farcall::server::Flags flags;
  if (const auto status = farcall::server::ParseFlags(argc, argv, flags)) return *status;
  farcall::ThrowIfError(farcall::server::Run(std::move(flags)));
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "farcall-server: " << error.what() << "\n";
  const auto* ours = dynamic_cast<const farcall::Error*>(&error);
  const bool is_usage = ours != nullptr && ours->kind() == farcall::ErrorKind::kBadArgument;
  return is_usage ? farcall::server::kBadUsage : EXIT_FAILURE;
}
