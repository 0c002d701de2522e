// Runs a whole program on a device, in the sandbox, as if it were a local process.
//
//   const farcall::ProgramResult result =
//       farcall::RunProgram(session, {.file = "build/tests", .send = {"data"}});
//
// docs/programs.md says what the program finds there. Failure is thrown as a farcall::Error. A
// program that fails is no such failure.
#ifndef FARCALL_CLIENT_INCLUDE_FARCALL_PROGRAM_H_
#define FARCALL_CLIENT_INCLUDE_FARCALL_PROGRAM_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "farcall/results.h"
#include "farcall/session.h"

namespace farcall {

struct Program {
  // An executable or a script on this machine, or source, which is built for the server's target.
  std::filesystem::path file;
  std::vector<std::string> arguments;
  BuildOptions build;
  // Files and folders that go to the device first, and that come back afterwards. Each keeps its
  // place relative to the working folder.
  std::vector<std::filesystem::path> send;
  std::vector<std::filesystem::path> fetch;
  // These are added to the sandbox's own few variables.
  std::map<std::string, std::string> environment;
  // A command on the device that is given the program and its arguments: {"valgrind", "-q"}.
  std::vector<std::string> wrapper;
  // The program is stopped after this long, as kTimedOut. Zero means no limit.
  std::chrono::nanoseconds timeout{0};
  // Stops the device's other sessions while it runs. A Google Benchmark program always does.
  bool alone = false;
};

// How the program is tied to this process. The callbacks run on the calling thread.
struct ProgramStreams {
  // Descriptors, which stay open. With -1 for `input`, the program reads nothing.
  int input = 0;
  int output = 1;
  int errors = 2;
  // Called when the files are there, and the program is about to start.
  std::function<void()> on_start;
  // Asked about ten times a second for a signal to pass on: SIGINT, SIGTERM, SIGHUP, SIGQUIT, or 0.
  std::function<int()> take_signal;
};

struct ProgramResult {
  int exit_status = 0;
  int signal = 0;  // The one that killed the program, in Linux's numbers, or 0.
  // Of a crash: a line for each frame. A program that is static, wrapped or sanitized has none.
  std::string backtrace;
};

// Waits for the program's end, and then fetches its files.
FARCALL_API ProgramResult RunProgram(Session& session, const Program& program,
                                     const ProgramStreams& streams = {});

// Times a program from its start to its exit, and measures its peak memory. It gets no input, and
// its output is dropped. One that fails is thrown as kRaised. Of `options`, those that are about
// tensors and checks do not apply.
FARCALL_API Record BenchProgram(Session& session, const Program& program,
                                const BenchOptions& options = {});

// The same for two or more, by turns. It gives a record for each but the first, which is side A.
FARCALL_API std::vector<Record> ComparePrograms(Session& session,
                                                const std::vector<Program>& programs,
                                                const BenchOptions& options = {});

// Whether the file is an executable or a script, and so no library, model or source.
FARCALL_API bool IsProgram(const std::filesystem::path& file);

}  // namespace farcall

#endif  // FARCALL_CLIENT_INCLUDE_FARCALL_PROGRAM_H_
