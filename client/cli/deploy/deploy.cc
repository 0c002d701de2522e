#include "client/cli/deploy/deploy.h"

#include <chrono>
#include <cstdlib>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/console.h"
#include "client/cli/deploy/bundle.h"
#include "client/cli/keygen.h"
#include "client/compile/compile.h"
#include "client/launch/archives.h"
#include "client/launch/ssh.h"
#include "client/workload/refuse.h"
#include "common/credentials/folder.h"
#include "common/wire/address.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;
using client::SshDestination;

constexpr char kNoListener[] = "none";
constexpr std::chrono::seconds kTrialTime{5};

// Describes the device, and then runs the install.sh of the bundle on its stdin: all in one login,
// so that a password is asked for once.
std::string ReceiveScript() {
  return Cat(
      R"(umask 077; test -d "$HOME/.farcall/credentials" && keys=yes || keys=no; )",
      "echo farcall-device $keys ", client::kDescribeDevice, "; ",
      R"(bundle=$(mktemp -d "$HOME/.farcall-XXXXXX") || exit; trap : HUP PIPE; )"
      R"(cd "$bundle" && tar -xof - && sh install; cd /; rm -rf "$bundle"; echo farcall-done)");
}

struct DeviceFacts {
  std::string architecture;
  bool has_credentials;
};

DeviceFacts AwaitFacts(const client::SshScript& script) {
  const std::string line = ValueOrThrow(script.AwaitLine("farcall-device "));
  const std::pair<std::string, std::string> parts = absl::StrSplit(line, absl::MaxSplits(' ', 1));
  return {ValueOrThrow(client::ArchitectureOfDevice(parts.second)), parts.first == "yes"};
}

// The destination's host may be only an alias in ssh's configuration.
std::string HostNameOf(const SshDestination& destination) {
  std::vector<std::string> command = destination.Words();
  command.insert(command.begin(), {"ssh", "-G"});
  const Finished settings = ValueOrThrow(RunCommand(command));
  for (auto line : absl::StrSplit(settings.output, '\n')) {
    if (absl::ConsumePrefix(&line, "hostname ")) return Cat(line);
  }
  return destination.host;
}

fs::path DefaultKeysFolder(const SshDestination& destination) {
  const char* config = std::getenv("XDG_CONFIG_HOME");
  const char* home = std::getenv("HOME");
  if (config != nullptr && *config != '\0') {
    return fs::path(config) / "farcall/keys" / destination.ToString();
  }
  if (home == nullptr) Refuse("$HOME is not set; say where the credentials go with --keys");
  return fs::path(home) / ".config/farcall/keys" / destination.ToString();
}

bool IsEveryInterface(const std::string& host) { return host == "0.0.0.0" || host == "::"; }

// The loopback names are for tunnels.
void MakeKeys(const fs::path& keys, std::set<std::string> hosts) {
  hosts.insert({"localhost", "127.0.0.1", "::1"});
  std::erase_if(hosts, [](const std::string& host) {
    return host.empty() || IsEveryInterface(host) || host.find('%') != std::string::npos;
  });
  KeygenOptions options = {.folder = keys, .hosts = {hosts.begin(), hosts.end()}};
  MakeCredentials(options);
}

// Empty if there is none.
fs::path AnyClientIn(const fs::path& keys) {
  std::error_code absent;
  const std::set<fs::path> clients(
      fs::directory_iterator(keys / credentials::kClientsFolder, absent), {});
  return clients.empty() ? "" : *clients.begin();
}

// A firewall, or credentials that the device has from someone else, would show only later.
void TryToReach(const std::string& address, const fs::path& client) {
  const auto end = std::chrono::steady_clock::now() + kTrialTime;
  const auto is_late = [end] { return Interrupted() || std::chrono::steady_clock::now() > end; };
  const absl::Status reached = Catch(
      [&] { Session::Connect(address, {.interrupted = is_late, .credentials = client}).Sync(); });
  if (reached.ok()) return;
  PrintNote(Cat("the server runs, but a session from here failed: ",
                is_late() ? Cat(address, " does not answer") : Cat(reached.message())));
}

// How to use the server that stays, which listens on `address` of the device `host`.
std::string DescribeListener(wire::Address address, const std::string& host, const fs::path& keys) {
  const auto is_local = [](const wire::Address& some) { return some.IsLocal().value_or(false); };
  if (is_local(address) && !is_local({.host = host})) {
    return "# Only the device itself, or a tunnel to it, can reach that address.\n";
  }
  if (IsEveryInterface(address.host)) address.host = host;
  const fs::path client = AnyClientIn(keys);
  if (client.empty()) {
    return "# It kept its credentials, but this machine has none for it; see --keys.\n";
  }
  TryToReach(address.ToString(), client);
  return Cat("# To connect:\nfarcall info --server ", ForShell(address.ToString()),
             " --credentials ", ForShell(client), "\n");
}

// `restarts` is one of install.sh's words: never, crash or boot.
std::string DescribeService(const std::string& restarts) {
  if (restarts == "boot") return "# It starts again after a crash, and cron starts it at boot.\n";
  if (restarts != "crash") return "";
  PrintNote(
      "nothing starts the server at boot, because this user has no crontab there; have the "
      "device's init run ~/.farcall/service keep, or install the Debian package");
  return "# It starts again after a crash.\n";
}

// `outcome` is the last line of install.sh: ALLOWED_TIER [RESTARTS TIER_IN_FORCE ADDRESS].
std::string DescribeOutcome(const std::string& outcome, const SshDestination& destination,
                            const std::string& host, const fs::path& keys) {
  const std::vector<std::string> words = absl::StrSplit(outcome, absl::MaxSplits(' ', 3));
  std::string text = Cat("# The device allows the sandbox '", words[0], "'.\n");
  if (words.size() == 4) {
    text += Cat("# The server listens on ", words[3], ", with the sandbox '", words[2], "'.\n",
                DescribeService(words[1]),
                DescribeListener(ValueOrThrow(wire::Address::Parse(words[3])), host, keys),
                "# To stop it:\nssh ", absl::StrJoin(destination.Words(), " "),
                " '~/.farcall/service' stop\n");
  }
  return Cat(text, "# For a private server, with no open port:\nfarcall info --server ",
             ForShell(Cat(client::kSshScheme, destination.ToString())), "\n");
}

// Returns the host of --listen, if it has one.
std::string AddSettings(const DeployOptions& options, Bundle& bundle) {
  if (options.sandbox) bundle.AddSetting("sandbox", {*options.sandbox});
  if (options.service) bundle.AddSetting("service", {*options.service ? "yes" : "no"});
  if (options.server_flags) {
    bundle.AddSetting("flags", ValueOrThrow(compile::SplitWords(*options.server_flags)));
  }
  if (!options.listen) return "";
  bundle.AddSetting("listen", {*options.listen});
  if (options.listen == kNoListener) return "";
  return ValueOrThrow(wire::Address::Parse(*options.listen)).host;
}

}  // namespace

ExitStatus RunDeploy(const DeployOptions& options) {
  const SshDestination destination = ValueOrThrow(SshDestination::Parse(options.destination));
  const std::set<std::string> runtimes(options.runtimes.begin(), options.runtimes.end());
  for (const std::string& name : runtimes) Bundle::CheckRuntime(name);
  if (!options.from.empty() && !fs::exists(options.from)) {
    Refuse("--from: ", options.from, " does not exist");
  }
  const fs::path keys =
      options.keys.empty() ? DefaultKeysFolder(destination) : fs::path(options.keys);
  Bundle bundle;
  const std::string listen_host = AddSettings(options, bundle);

  const TemporaryFolder scratch = ValueOrThrow(TemporaryFolder::Create());
  auto script = ValueOrThrow(
      client::SshScript::Start({.destination = destination,
                                .script = ReceiveScript(),
                                .flags = {"-oClearAllForwardings=yes", "-oControlMaster=no"},
                                .log = scratch.path() / "log",
                                .interrupted = Interrupted}));
  const DeviceFacts device = AwaitFacts(script);
  const std::string release = bundle.AddArchive(options.from, device.architecture);
  for (const std::string& name : runtimes) bundle.AddRuntime(name, device.architecture);
  const std::string host = HostNameOf(destination);
  if (!device.has_credentials) {
    const fs::path server = keys / credentials::kServerFolder;
    if (!fs::exists(server)) MakeKeys(keys, {host, destination.host, listen_host});
    bundle.AddCredentials(server);
  }

  ShowStatus(Cat("sending ", release));
  bundle.SendTo(script.TakeInput());
  ShowStatus(Cat("installing ", release));
  const std::string outcome = ValueOrThrow(script.AwaitLine("farcall-installed "));
  ThrowIfError(script.AwaitLine("farcall-done").status());
  PrintResult(Cat("# ", release, " is in ~/.farcall on ", destination.ToString(), ".\n",
                  DescribeOutcome(outcome, destination, host, keys)));
  return kExitDone;
}

}  // namespace farcall::cli
