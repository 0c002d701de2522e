// RunProgram of farcall/program.h.
#include "farcall/program.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/time/time.h"
#include "client/run/failures.h"
#include "client/run/fetch.h"
#include "client/run/staged_program.h"
#include "client/session/remote.h"
#include "client/workload/load.h"

namespace farcall::run {
namespace {

constexpr size_t kMostInputBytes = 1 << 20;
// How long an exchange waits, and so how late input or a signal can be.
constexpr int kWaitForInputMs = 20;
constexpr int kWaitMs = 100;
// Of the output, what is kept to look for errors in.
constexpr size_t kKeptOutputBytes = 16 << 10;

bool AreOneFile(int a, int b) {
  struct stat first = {};
  struct stat second = {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// Reads what is there without waiting. At the end of the input, it sets `input` to -1.
std::string ReadReady(int& input) {
  std::string bytes;
  for (pollfd ready = {input, POLLIN};
       input >= 0 && bytes.size() < kMostInputBytes && poll(&ready, 1, 0) > 0;) {
    char piece[64 << 10];
    const ssize_t count = read(input, piece, sizeof(piece));
    if (count > 0) {
      bytes.append(piece, count);
    } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
      input = -1;
    }
  }
  return bytes;
}

// How a program ended.
struct Ending {
  Map state;  // From the last exchange.
  std::string last_output;
};

// Some test runners give their children pipes that do not block.
void WriteWaiting(int fd, std::string_view text, const char* stream) {
  while (!text.empty()) {
    if (const ssize_t count = write(fd, text.data(), text.size()); count >= 0) {
      text.remove_prefix(count);
    } else if (pollfd room = {fd, POLLOUT}; errno == EAGAIN) {
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      ThrowIfError(ErrnoFailure(Cat("cannot write to ", stream)));
    }
  }
}

void PassOn(const Map& state, const char* stream, int fd, std::string& kept) {
  const auto text = state[stream].As<std::string_view>();
  WriteWaiting(fd, text, stream);
  kept.append(text.substr(text.size() - std::min(text.size(), kKeptOutputBytes)));
  kept.erase(0, kept.size() - std::min(kept.size(), 2 * kKeptOutputBytes));
}

Ending Stream(const PackedFunc& exchange, const Future& run, const Program& program,
              const ProgramStreams& streams) {
  std::optional<Clock::time_point> started;
  std::string last_output;
  int input = streams.input;
  for (bool wants_input = true;;) {
    const std::string bytes = wants_input ? ReadReady(input) : "";
    const int signal = streams.take_signal ? streams.take_signal() : 0;
    const Map state = exchange(run, Bytes{bytes}, input < 0, signal,
                               input >= 0 && wants_input ? kWaitForInputMs : kWaitMs);
    // The first exchange also waits for the uploads, and for the device.
    if (!started) started = Clock::now();
    PassOn(state, "stdout", streams.output, last_output);
    PassOn(state, "stderr", streams.errors, last_output);
    if (!state["exit_status"].is_null()) return {state, std::move(last_output)};
    wants_input = state["wants_input"].As<bool>();
    if (program.timeout.count() != 0 && Clock::now() - *started > program.timeout) {
      throw Error(ErrorKind::kTimedOut, Cat(program.file.filename().string(), " timed out after ",
                                            absl::FormatDuration(absl::FromChrono(program.timeout)),
                                            ", and was stopped"));
    }
  }
}

// Gives whether the session had the device alone until now.
bool HoldDevice(Session& session, bool hold) {
  v1::Operation operation;
  operation.mutable_hold_device()->set_hold(hold);
  return client::Perform(*client::ConnectionOf(session), operation).value().bool_value();
}

Ending RunToEnd(Session& session, const StagedProgram& staged, const Program& program,
                const ProgramStreams& streams) {
  const Map how = staged.How(AreOneFile(streams.output, streams.errors), /*wants_backtrace=*/true);
  const bool alone = program.alone || staged.uses_google_benchmark();
  if (alone) HoldDevice(session, true);
  if (streams.on_start) streams.on_start();
  const Future started = session.Submit(staged.programs()["start"], staged.run(), how);
  absl::StatusOr<Ending> ending =
      Catch([&] { return Stream(staged.programs()["exchange"], started, program, streams); });
  // The program must not run on until the session's next operation.
  if (!ending.ok()) Catch([&] { staged.programs()["stop"](started); }).IgnoreError();
  if (alone && !Catch([&] { return HoldDevice(session, false); }).value_or(true)) {
    workload::Note(session, "the program ran so long that other sessions were let onto the device");
  }
  staged.ThrowIfFailed(ending.status());
  return *std::move(ending);
}

}  // namespace
}  // namespace farcall::run

namespace farcall {

ProgramResult RunProgram(Session& session, const Program& program, const ProgramStreams& streams) {
  const run::StagedProgram staged(session, program);
  const auto [state, last_output] = run::RunToEnd(session, staged, program, streams);
  ProgramResult result = {
      state["exit_status"].As<int>(), state["signal"].As<int>(),
      run::DescribeFrames(state["frames"].As<std::string_view>(), staged.code())};
  const bool failed = result.exit_status != 0 || result.signal != 0;
  if (failed && session.Info().sandbox != "off") {
    for (const std::string& note :
         run::ExplainDenials(last_output, state["no_namespaces"].As<std::string_view>())) {
      workload::Note(session, note);
    }
  }
  std::vector<std::string> absent;
  for (const std::filesystem::path& path : program.fetch) {
    if (!run::Fetch(session, staged, path)) absent.push_back(path);
  }
  // A program that has failed is likely to have written nothing, and its own status says more.
  if (absent.empty() || failed) return result;
  throw Error(ErrorKind::kNotFound,
              Cat("cannot fetch ", absent[0], ": the program left no such file or folder"));
}

}  // namespace farcall
