// farcall-server: reads the flags, and runs the gateway until it is told to stop.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "common/pool/access.h"
#include "common/wire/process_settings.h"
#include "server/gateway/auth/local_user.h"
#include "server/gateway/base/log.h"
#include "server/gateway/executor/grants.h"
#include "server/gateway/main/flags.h"
#include "server/gateway/main/grpc_probe.h"
#include "server/gateway/main/lifetime.h"
#include "server/gateway/main/metrics_exporter.h"
#include "server/gateway/session/gateway.h"
#include "server/gateway/transport/grpc_authenticator.h"
#include "server/gateway/transport/grpc_server.h"
#include "server/gateway/transport/heap.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<wire::Address> ChooseAddress(const Flags& flags,
                                            const Authenticator& authenticator) {
  FARCALL_ASSIGN_OR_RETURN(wire::Address address, wire::Address::Parse(flags.listen));
  FARCALL_ASSIGN_OR_RETURN(const bool is_local, address.IsLocal());
  if (!is_local && authenticator.wants_token() && !authenticator.key_pair()) {
    return BadArgument("refusing to listen on ", address.ToString(), ": tokens would cross the ",
                       "network in clear text, because ", flags.credentials, " has no tls.crt");
  }
  const bool is_guarded = authenticator.key_pair() &&
                          (authenticator.wants_token() || authenticator.wants_certificate());
  if (flags.pool && !is_guarded && !flags.insecure) {
    return BadArgument("a server in a pool needs --credentials, with TLS, even on loopback, which ",
                       "a tunnel may lead to; or --insecure, here and for its clients");
  }
  if (!is_local && !authenticator.wants_token() && !authenticator.wants_certificate() &&
      !flags.insecure) {
    return BadArgument("refusing to listen on ", address.ToString(), ": whoever can reach it ",
                       "could run code here. Pass --credentials with a folder that has tokens or ",
                       "client-ca.crt (farcall keygen makes one), or --insecure if the network is ",
                       "trusted");
  }
  return address;
}

// Loopback is no credential: a server that asks for none checks who the local user is.
absl::Status ChooseUsers(const Flags& flags, const wire::Address& address,
                         Authenticator& authenticator) {
  if (authenticator.wants_token() || authenticator.wants_certificate()) {
    if (flags.allowed_users.empty()) return absl::OkStatus();
    return BadArgument("--allow-user is for a server with no tokens or client certificates, but ",
                       flags.credentials, " has them; give that user credentials instead");
  }
  // A private server's socket is in a folder that only its user can enter, and some ssh servers
  // connect to it as root on that user's behalf.
  if ((flags.insecure || flags.is_private) && !address.socket.empty()) return absl::OkStatus();
  if (flags.insecure) {
    Log(Level::kWarning, "no_credentials",
        {{"message", "whoever can reach this server can run code on it; see --credentials"}});
    return absl::OkStatus();
  }
  std::set<uid_t> users;
  for (const std::string& name : flags.allowed_users) {
    const absl::StatusOr<uid_t> user = ParseUser(name);
    FARCALL_RETURN_IF_ERROR(WithContext(user.status(), "--allow-user"));
    users.insert(*user);
  }
  authenticator.AdmitOnlyUsers(std::move(users));
  return absl::OkStatus();
}

absl::Status CheckGrants(const Flags& flags) {
  for (const char* part : {kContentFolder, kSessionsFolder}) {
    const auto grant = GrantThatExposes(flags.config, flags.config.cache_folder / part);
    if (!grant) continue;
    Log(Level::kWarning, "weak_sandbox",
        {{"message", Cat("code can reach the cache or other sessions' files, because it is ",
                         "granted ", grant->string())}});
    break;
  }
  // The files may be links, and the rest of what keygen made may have come with them.
  std::vector<fs::path> secrets;
  if (const fs::path folder = flags.credentials; !folder.empty()) {
    secrets = {folder, folder / credentials::kKeyFile, folder / credentials::kTokenListFile,
               folder / ".." / credentials::kAuthorityFolder,
               folder / ".." / credentials::kClientsFolder};
  }
  if (const fs::path folder = flags.pool.etcd_credentials; !folder.empty()) {
    secrets.insert(secrets.end(),
                   {folder, folder / credentials::kKeyFile, folder / etcd::kPasswordFile});
  }
  for (const fs::path& secret : secrets) {
    const auto grant = fs::exists(secret) ? GrantThatExposes(flags.config, secret) : std::nullopt;
    if (!grant) continue;
    return BadArgument("clients' code could read the credentials in ",
                       fs::canonical(secret).string(), ", because it is granted ", grant->string(),
                       "; move them, or grant less");
  }
  return absl::OkStatus();
}

// Call it before any thread starts. The descriptor becomes readable on a signal to stop.
Fd PrepareProcess() {
  umask(0077);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);  // If it were ignored, how a worker ended could not be learnt.
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // A write past RLIMIT_FSIZE then only fails. Blocked, because a worker would inherit SIG_IGN.
  sigset_t too_large;
  sigemptyset(&too_large);
  sigaddset(&too_large, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &too_large, nullptr);
  return CatchStopSignals();
}

absl::Status Run(Flags flags) {
  if (flags.probe) return ProbeHealth(flags);
  UseOneHeap();
  wire::TuneProcess();
  FARCALL_RETURN_IF_ERROR(CompleteConfig(flags));
  if (!flags.is_private) StartLog();
  CaptureGrpcLog();
  FARCALL_ASSIGN_OR_RETURN(const auto authenticator, Authenticator::Create(flags.credentials));
  FARCALL_ASSIGN_OR_RETURN(const wire::Address address, ChooseAddress(flags, *authenticator));
  FARCALL_RETURN_IF_ERROR(ChooseUsers(flags, address, *authenticator));
  FARCALL_RETURN_IF_ERROR(CheckGrants(flags));
  const Fd stop = PrepareProcess();
  FARCALL_ASSIGN_OR_RETURN(const auto gateway, Gateway::Create(std::move(flags.config)));
  if (flags.is_private) {
    gateway->scheduler().ShareMachine(MachineLock::kOfPrivateServers);
    gateway->ExpectOneSession();
  }
  if (gateway->info().sandbox() != ipc::kFullTier && flags.sandbox == "auto") {
    Log(Level::kWarning, "weak_sandbox", {{"message", gateway->info().sandbox_detail()}});
  }
  std::unique_ptr<MetricsExporter> exporter;
  if (!flags.metrics.empty()) {
    if (flags.metrics.find(':') == std::string::npos) {
      return BadArgument("--metrics ", flags.metrics, ": write HOST:PORT");
    }
    FARCALL_ASSIGN_OR_RETURN(wire::Address wanted, wire::Address::Parse(flags.metrics));
    FARCALL_ASSIGN_OR_RETURN(exporter, MetricsExporter::Start(*gateway, std::move(wanted)));
  }
  std::unique_ptr<PoolMembership> membership;
  if (flags.pool) {
    FARCALL_ASSIGN_OR_RETURN(membership, PoolMembership::Create(flags.pool, *gateway));
  }
  FARCALL_ASSIGN_OR_RETURN(auto server, GrpcServer::Start(*gateway, *authenticator, address));
  if (flags.pool)
    FARCALL_RETURN_IF_ERROR(membership->Join(server->address(), authenticator->key_pair()));
  Log(Level::kInfo, "started",
      {{"log_format", uint64_t{1}},
       {"version", gateway->info().version()},
       {"sandbox", gateway->info().sandbox()},
       {"address", server->address().ToString()},
       {"metrics", exporter == nullptr ? "" : exporter->address().ToString()}});
  std::cout << "listening on " << server->address().ToString() << std::endl;

  RunUntilStopped(gateway->sessions(), *authenticator, stop, flags.is_private ? STDIN_FILENO : -1,
                  flags.is_private ? Duration::zero() : flags.drain, membership.get());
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
