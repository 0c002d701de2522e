// Child processes, started from an argument list and never through a shell.
#ifndef FARCALL_COMMON_POSIX_PROCESS_H_
#define FARCALL_COMMON_POSIX_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/value/status.h"

namespace farcall {

// How a process ended. `signal` is 0 if it exited.
struct Exit {
  bool ok() const { return code == 0 && signal == 0; }

  int code = 0;
  int signal = 0;
};

// Owns a child. Destroying it kills the child if it still runs, and reaps it.
class Process {
 public:
  struct Options {
    std::vector<std::string> command;  // The first word is looked for on PATH.
    std::map<int, int> descriptors;    // The child's number, and the parent's descriptor.
    bool own_group = false;            // Signals then go to the child's descendants too.
    // If set, the child inherits nothing: it has only these NAME=VALUEs, and only `descriptors`.
    std::optional<std::vector<std::string>> environment;
  };

  static absl::StatusOr<Process> Start(const Options& options);

  Process(Process&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)), own_group_(other.own_group_) {}
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;

  // Neither reaps, so the id stays safe to signal for as long as this object lives.
  Exit Wait() const;
  std::optional<Exit> Poll() const;

 private:
  Process(pid_t pid, bool own_group) : pid_(pid), own_group_(own_group) {}

  pid_t pid_;
  bool own_group_;
};

// As exec takes them. The result borrows the strings.
std::vector<char*> AsArgv(const std::vector<std::string>& strings);

struct Finished {
  Exit exit;
  std::string output;  // Its stdout and stderr, as they came.
};

// Runs a command to its end.
absl::StatusOr<Finished> RunCommand(const std::vector<std::string>& command);

}  // namespace farcall

#endif  // FARCALL_COMMON_POSIX_PROCESS_H_
