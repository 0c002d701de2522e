#include "common/posix/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "common/posix/file.h"

extern char** environ;

namespace farcall {
namespace {

std::optional<Exit> Observe(pid_t pid, int flags) {
  siginfo_t about = {};
  while (waitid(P_PID, pid, &about, WEXITED | WNOWAIT | flags) != 0) {
    if (errno != EINTR) return Exit{.code = -1};  // The program ignores SIGCHLD.
  }
  if (about.si_pid == 0) return std::nullopt;
  return about.si_code == CLD_EXITED ? Exit{.code = about.si_status}
                                     : Exit{.signal = about.si_status};
}

// A process that is stuck in a driver outlives SIGKILL, perhaps for ever. Where the system cannot
// wait with a time limit, this is always true.
bool DiesInTime([[maybe_unused]] pid_t pid) {
#ifdef SYS_pidfd_open
  constexpr int kTimeToDieMs = 20'000;
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  pollfd ended = {process.get(), POLLIN};
  if (process.valid()) return poll(&ended, 1, kTimeToDieMs) != 0;
#endif
  return true;
}

}  // namespace

std::vector<char*> AsArgv(const std::vector<std::string>& strings) {
  std::vector<char*> words;
  words.reserve(strings.size() + 1);
  for (const std::string& word : strings) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  return words;
}

absl::StatusOr<Process> Process::Start(const Options& options) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  // Copies above every target, so that no dup2 overwrites the source of a later one.
  std::vector<Fd> copies;
  for (const auto& [target, source] : options.descriptors) {
    copies.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, options.descriptors.rbegin()->first + 1));
    if (!copies.back().valid()) return ErrnoFailure("cannot duplicate a descriptor");
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
  }

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            (options.own_group ? POSIX_SPAWN_SETPGROUP : 0));

  const std::vector<char*> words = AsArgv(options.command);
  std::vector<char*> variables;
  if (options.environment) {
    variables = AsArgv(*options.environment);
#ifdef __GLIBC__  // Only the server asks for this.
    posix_spawn_file_actions_addclosefrom_np(&actions, options.descriptors.rbegin()->first + 1);
#endif
  }

  pid_t pid = 0;
  errno = posix_spawnp(&pid, words[0], &actions, &attributes, words.data(),
                       options.environment ? variables.data() : environ);
  if (errno != 0) return ErrnoFailure(Cat("cannot run ", options.command[0]));
  return Process(pid, options.own_group);
}

Process::~Process() {
  if (pid_ == 0) return;
  Signal(SIGKILL);
  if (!DiesInTime(pid_)) return;
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Process::Signal(int signal) const {
  if (own_group_) kill(-pid_, signal);
  kill(pid_, signal);  // It may have left its group.
}

Exit Process::Wait() const { return Observe(pid_, 0).value_or(Exit{}); }

std::optional<Exit> Process::Poll() const { return Observe(pid_, WNOHANG); }

absl::StatusOr<Finished> RunCommand(const std::vector<std::string>& command) {
  FARCALL_ASSIGN_OR_RETURN(Pipe pipe, Pipe::Create());
  const int output = pipe.write_end.get();
  FARCALL_ASSIGN_OR_RETURN(
      const Process child,
      Process::Start({command, {{STDOUT_FILENO, output}, {STDERR_FILENO, output}}}));
  pipe.write_end = Fd();
  FARCALL_ASSIGN_OR_RETURN(std::string text, ReadAll(pipe.read_end));
  return Finished{child.Wait(), std::move(text)};
}

}  // namespace farcall
