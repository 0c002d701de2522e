#include "server/loaders/programs/timing.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/ascii.h"

namespace farcall::server::programs {
namespace {

constexpr size_t kMostQuotedBytes = 2048;

Fd OpenNothing() { return Fd(open("/dev/null", O_RDWR | O_CLOEXEC)); }

void RequireSuccess(const Command& command, const Exit& exit, const std::string& errors = "") {
  if (exit.ok()) return;
  const std::string ending = exit.signal != 0 ? Cat("was killed by signal ", exit.signal, " (",
                                                    strsignal(exit.signal), ")")
                                              : Cat("exited with status ", exit.code);
  throw Error(ErrorKind::kRaised, Cat(command.name, " ", ending, ", so it is not timed",
                                      errors.empty() ? "" : "\nits stderr ended:\n", errors));
}

std::string ReadTail(const Fd& pipe) {
  std::string tail;
  char piece[4096];
  for (ssize_t count = 0; (count = read(pipe.get(), piece, sizeof(piece))) > 0;) {
    tail.append(piece, count);
    tail.erase(0, tail.size() - std::min(tail.size(), kMostQuotedBytes));
  }
  return std::string(absl::StripTrailingAsciiWhitespace(tail));
}

}  // namespace

void RunQuietly(const Command& command) {
  const Fd nothing = OpenNothing();
  const int fd = nothing.get();
  RequireSuccess(
      command,
      command.Start({{STDIN_FILENO, fd}, {STDOUT_FILENO, fd}, {STDERR_FILENO, fd}}).Wait());
}

// Linux charges a program with the memory that its process had before exec. A spawned child has all
// of the worker's, and a forked one only the little that is not from files.
uint64_t MeasurePeakMemory(const Command& command) {
  const Fd nothing = OpenNothing();
  Pipe errors = ValueOrThrow(Pipe::Create());
  const std::vector<char*> words = AsArgv(command.words);
  const std::vector<char*> variables = AsArgv(command.environment);
  const pid_t child = fork();
  if (child < 0) ThrowIfError(ErrnoFailure(Cat("cannot run ", command.name)));
  if (child == 0) {
    dup2(nothing.get(), STDOUT_FILENO);
    dup2(errors.write_end.get(), STDERR_FILENO);
    if (chdir(command.folder.c_str()) == 0) execvpe(words[0], words.data(), variables.data());
    perror(words[0]);
    _exit(EXIT_FAILURE);
  }
  errors.write_end = Fd();
  const std::string tail = ReadTail(errors.read_end);
  int status = 0;
  rusage usage = {};
  wait4(child, &status, 0, &usage);
  RequireSuccess(
      command,
      WIFEXITED(status) ? Exit{.code = WEXITSTATUS(status)} : Exit{.signal = WTERMSIG(status)},
      tail);
  return static_cast<uint64_t>(usage.ru_maxrss) << 10;
}

}  // namespace farcall::server::programs
