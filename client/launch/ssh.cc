#include "client/launch/ssh.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/wire/address.h"

namespace farcall::client {
namespace {

constexpr int kInterruptCheckMs = 100;
constexpr size_t kLongestSshText = 4096;  // Of a line, and of the log's end.

// ssh must stay in the terminal's process group to ask for a password, so Ctrl-C reaches it. It
// leaves alone a signal that was ignored when it started.
constexpr char kIgnoringInterrupts[] = R"(trap "" INT; exec ssh "$@")";

bool IsUserName(std::string_view name) {
  return !name.empty() && name[0] != '-' && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || c == '@';
  });
}

}  // namespace

absl::StatusOr<SshDestination> SshDestination::Parse(std::string_view text) {
  std::string_view rest = text.substr(text.starts_with(kSshScheme) ? kSshScheme.size() : 0);
  SshDestination parsed;
  const size_t at = rest.rfind('@');
  if (at != std::string_view::npos) {
    parsed.user = rest.substr(0, at);
    rest.remove_prefix(at + 1);
  }
  const bool has_port = rest.find(':') != std::string_view::npos && !rest.ends_with(']');
  const absl::StatusOr<wire::Address> address = wire::Address::Parse(rest);
  if (!address.ok() || address->host.empty() || address->host[0] == '-' || address->port == 0 ||
      (at != std::string_view::npos && !IsUserName(parsed.user))) {
    return BadArgument("'", text, "' is not a destination for ssh: write [USER@]HOST[:PORT], with ",
                       "names of letters, digits, '.', '_' and '-' that do not begin with '-'");
  }
  parsed.host = address->host;
  parsed.port = has_port ? address->port : 0;
  return parsed;
}

std::string SshDestination::ToString() const {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return Cat(user, user.empty() ? "" : "@", is_ipv6 ? Cat("[", host, "]") : host,
             port == 0 ? "" : Cat(":", port));
}

std::vector<std::string> SshDestination::Words() const {
  std::string login = Cat(user, user.empty() ? "" : "@", host);
  if (port == 0) return {std::move(login)};
  return {"-p", Cat(port), std::move(login)};
}

absl::StatusOr<SshScript> SshScript::Start(Options options) {
  // No terminal, X11 or agent for the device, whatever the configuration gives to a login.
  std::vector<std::string> command = {"/bin/sh", "-c", kIgnoringInterrupts, "sh",
                                      "-Txa",    "-o", "RemoteCommand=none"};
  // By default, ssh waits for ever for a host that has stopped answering.
  command.insert(command.end(), {"-o", "ConnectTimeout=60", "-o", "ServerAliveInterval=20"});
  std::ranges::copy(options.flags, std::back_inserter(command));
  std::ranges::copy(options.destination.Words(), std::back_inserter(command));
  // The echo ends any line that a start-up file has left open.
  command.push_back(Cat("exec sh -c 'echo; ", options.script, "'"));

  const Fd log(open(options.log.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!log.valid()) return ErrnoFailure(Cat("cannot create ", options.log.string()));
  FARCALL_ASSIGN_OR_RETURN(Pipe input, Pipe::Create());
  FARCALL_ASSIGN_OR_RETURN(Pipe output, Pipe::Create());
  FARCALL_RETURN_IF_ERROR(WriteAll(input.write_end.get(), options.first_input));
  FARCALL_ASSIGN_OR_RETURN(Process ssh, Process::Start({command,
                                                        {{STDIN_FILENO, input.read_end.get()},
                                                         {STDOUT_FILENO, output.write_end.get()},
                                                         {STDERR_FILENO, log.get()}}}));
  return SshScript(std::move(options), std::move(ssh), std::move(input),
                   std::move(output.read_end));
}

SshScript::~SshScript() {
  if (ssh_.pid() == 0) return;
  // Not SIGKILL, so that an ssh that is asking for a password turns the terminal's echo back on.
  // OpenSSH can miss a signal that comes just before it sleeps, so it is told until it ends.
  for (int tries = 0; tries < 400 && !ssh_.Poll(); ++tries) {
    ssh_.Signal(SIGTERM);
    ssh_.Signal(SIGCONT);
    poll(nullptr, 0, /*timeout=*/5);
  }
}

absl::StatusOr<std::string> SshScript::AwaitLine(std::string_view prefix) const {
  bool logged_in = false;  // Until the first byte, a person may be typing a password.
  for (std::string line;; logged_in = true) {
    FARCALL_RETURN_IF_ERROR(AwaitReadable(output_, logged_in));
    char next = 0;
    if (read(output_.get(), &next, 1) != 1) break;
    if (next == '\n' && line.starts_with(prefix)) return line.substr(prefix.size());
    if (next == '\n') {
      line.clear();
    } else if (line.size() < kLongestSshText) {
      line += next;
    }
  }
  return ExplainEnd();
}

absl::Status SshScript::Send(std::string_view bytes) const {
  constexpr int kWritesPerCheck = 64;
  for (int writes = 0; !bytes.empty(); ++writes) {
    if (writes % kWritesPerCheck == 0) FARCALL_RETURN_IF_ERROR(CheckInterruption());
    // The script's stdout hangs up when ssh ends.
    pollfd wanted[] = {{.fd = input_.write_end.get(), .events = POLLOUT}, {.fd = output_.get()}};
    FARCALL_RETURN_IF_ERROR(Await(wanted, /*logged_in=*/true));
    if (wanted[1].revents != 0) return ExplainEnd();
    const std::string_view part = bytes.substr(0, PIPE_BUF);  // So much never blocks.
    FARCALL_RETURN_IF_ERROR(WriteAll(input_.write_end.get(), part));
    bytes.remove_prefix(part.size());
  }
  return absl::OkStatus();
}

absl::Status SshScript::ExplainEnd() const {
  const Exit exit = ssh_.Wait();  // Its stderr may end after its stdout.
  constexpr int kSshFailed = 255;
  return Explain(exit.code == kSshFailed || exit.signal != 0 ? "ssh failed" : "");
}

absl::Status SshScript::AwaitReadable(const Fd& fd, bool logged_in) const {
  pollfd wanted = {.fd = fd.get(), .events = POLLIN};
  return Await({&wanted, 1}, logged_in);
}

absl::Status SshScript::Await(std::span<pollfd> wanted, bool logged_in) const {
  for (std::chrono::milliseconds waited{0};
       poll(wanted.data(), wanted.size(), kInterruptCheckMs) <= 0;) {
    waited += std::chrono::milliseconds(kInterruptCheckMs);
    if (logged_in && options_.patience.count() != 0 && waited >= options_.patience) {
      return Explain(Cat("it has not answered for ", options_.patience.count(), " s"));
    }
    FARCALL_RETURN_IF_ERROR(CheckInterruption());
  }
  return absl::OkStatus();
}

absl::Status SshScript::CheckInterruption() const {
  if (!options_.interrupted || !options_.interrupted()) return absl::OkStatus();
  return Failure(ErrorKind::kCancelled, "interrupted while waiting for ssh");
}

absl::Status SshScript::Explain(std::string_view what) const {
  std::string log = ReadFile(options_.log).value_or("");
  log.erase(0, log.size() - std::min(log.size(), kLongestSshText));
  absl::StrReplaceAll({{"\r", ""}}, &log);
  absl::StripAsciiWhitespace(&log);
  if (what.empty() && log.empty()) what = "the command ended early, and did not say why";
  return Failure(ErrorKind::kUnavailable, options_.destination.ToString(), ": ", what,
                 what.empty() || log.empty() ? "" : ": ", log);
}

}  // namespace farcall::client
