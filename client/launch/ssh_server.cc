#include "client/launch/ssh_server.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "client/launch/server_delivery.h"

namespace farcall::client {
namespace {

// mkdir fails if the name is taken, so nobody else can own the folder. The server stops when its
// stdin closes, as it does when the connection ends.
constexpr char kServeScript[] =
    R"(mkdir -m 700 "$folder" || exit; )"
    R"(farcall-server --private --listen "unix:$folder/socket"; rm -rf "$folder")";

// ssh must be told the socket's path before it logs in, so the device cannot pick it.
std::string NameRemoteFolder() {
  std::random_device random;
  return absl::StrCat("/tmp/farcall-", absl::Hex(random()), absl::Hex(random()));
}

// ssh learns only on a connection whether sshd will forward it. A gRPC server speaks first.
absl::Status CheckForwarding(const SshScript& script, const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Fd probe(socket(AF_UNIX, SOCK_STREAM, 0));
  fcntl(probe.get(), F_SETFD, FD_CLOEXEC);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return script.Explain(Cat("ssh does not listen on ", path));
  }
  FARCALL_RETURN_IF_ERROR(script.AwaitReadable(probe));
  char first = 0;
  if (read(probe.get(), &first, 1) == 1) return absl::OkStatus();
  return script.Explain(
      "its sshd does not forward Unix sockets; see AllowStreamLocalForwarding and "
      "AllowTcpForwarding in sshd_config");
}

}  // namespace

absl::StatusOr<SshServer::Folder> SshServer::Folder::Create() {
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  FARCALL_ASSIGN_OR_RETURN(Pipe lifeline, Pipe::Create());
  FARCALL_ASSIGN_OR_RETURN(
      Process remover,
      Process::Start({{"/bin/sh", "-c", R"(read -r _; rm -rf -- "$1")", "sh", folder.path()},
                      {{STDIN_FILENO, lifeline.read_end.get()}},
                      /*own_group=*/true}));
  return Folder{std::move(lifeline.write_end), std::move(remover), std::move(folder)};
}

absl::StatusOr<std::shared_ptr<SshServer>> SshServer::Start(std::string_view destination,
                                                            std::function<bool()> interrupted) {
  FARCALL_ASSIGN_OR_RETURN(const SshDestination device, SshDestination::Parse(destination));
  FARCALL_ASSIGN_OR_RETURN(Folder local, Folder::Create());
  const std::filesystem::path here = local.folder.path();
  const std::string there = NameRemoteFolder();
  FARCALL_ASSIGN_OR_RETURN(wire::Address address,
                           wire::Address::Parse(Cat("unix:", (here / "socket").string())));
  address.alias = Cat(kSshScheme, device.ToString());
  FARCALL_ASSIGN_OR_RETURN(
      SshScript script,
      SshScript::Start({.destination = device,
                        .script = Cat("read -r folder || exit; ", FindServerScript(), kServeScript),
                        // A shared connection would keep the forward after the session.
                        .flags = {"-o", "ControlPath=none", "-o", "ClearAllForwardings=no", "-L",
                                  Cat("[", address.socket, "]:", there, "/socket")},
                        .log = here / "log",
                        .first_input = there + "\n",
                        .interrupted = std::move(interrupted),
                        .patience = std::chrono::seconds(60)}));
  FARCALL_RETURN_IF_ERROR(DeliverServer(script));
  FARCALL_RETURN_IF_ERROR(script.AwaitLine(Cat("listening on unix:", there)).status());
  FARCALL_RETURN_IF_ERROR(CheckForwarding(script, address.socket));
  return std::make_shared<SshServer>(std::move(local), std::move(script), std::move(address));
}

}  // namespace farcall::client
