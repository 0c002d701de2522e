// A program that runs as the worker's child, and so in its sandbox and under its limits.
#ifndef FARCALL_SERVER_LOADERS_PROGRAMS_CHILD_H_
#define FARCALL_SERVER_LOADERS_PROGRAMS_CHILD_H_

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/posix/file.h"
#include "server/loaders/programs/command.h"

namespace farcall::server::programs {

// Its streams are pipes, which move only during Exchange. So a client that is slow to read holds
// the program up, as a full pipe would, and nothing piles up on the device.
//
// A run owns it, and only the worker's main thread calls it. Failure is thrown.
class Child {
 public:
  struct Exchanged {
    bool wants_input = false;  // The program's pipe has taken all the input so far.
    std::string output;
    std::string errors;
    std::optional<Exit> exit;  // It is set once all that the program wrote has been given.
  };

  // With `merge`, stderr goes to stdout's pipe, which keeps the order of the two.
  Child(const Command& command, bool merge);
  Child(const Child&) = delete;
  ~Child();

  // Takes further input, and waits at most `wait` for something to report.
  Exchanged Exchange(std::string_view input, bool ends_input, std::chrono::milliseconds wait);

  // Signals the program and all that it has started, as a terminal would.
  static void Signal(int number);

 private:
  // Moves what is ready within `wait`. False if nothing was.
  bool Move(std::chrono::milliseconds wait, Exchanged& exchanged);

  Pipe input_;  // Both ends are kept, so that a program that exits early raises no SIGPIPE here.
  Fd output_;
  Fd errors_;
  std::optional<Process> process_;
  std::string unwritten_;
  bool input_ended_ = false;
};

}  // namespace farcall::server::programs

#endif  // FARCALL_SERVER_LOADERS_PROGRAMS_CHILD_H_
