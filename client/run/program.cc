#include "farcall/program.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/time/time.h"
#include "client/prototypes/module_declarations.h"
#include "client/run/fetch.h"
#include "client/run/libraries.h"
#include "client/run/shipment.h"
#include "client/session/connection.h"

namespace farcall::run {
namespace {

namespace fs = std::filesystem;

// Where the libraries lie among the device's copy of this machine's paths.
constexpr const char* kLibraryFolder = "/.farcall-libraries";
constexpr size_t kMostInputBytes = 1 << 20;
// How long an exchange waits, and so how late input or a signal can be.
constexpr int kWaitForInputMs = 20;
constexpr int kWaitMs = 100;

bool IsWithin(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

// An absolute path means nothing on the device, so one that leads to what is sent or fetched
// becomes relative. It may follow an equals sign, as in --output=/tmp/report.xml.
std::string ForDevice(const std::string& word, const Program& program) {
  const size_t start = word.starts_with('/') ? 0 : word.find("=/") + 1;
  if (start == 0 && !word.starts_with('/')) return word;
  const fs::path path = fs::path(word.substr(start)).lexically_normal();
  const auto holds = [&](const fs::path& named) { return IsWithin(path, PlaceOf(named)); };
  if (std::ranges::none_of(program.send, holds) && std::ranges::none_of(program.fetch, holds))
    return word;
  return word.substr(0, start) + path.lexically_relative(fs::current_path()).string();
}

bool AreOneFile(int a, int b) {
  struct stat first = {};
  struct stat second = {};
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

Map DescribeStart(Session& session, const Program& program, const fs::path& place,
                  const ProgramStreams& streams) {
  std::vector<std::string> arguments = program.arguments;
  std::map<std::string, std::string> environment = program.environment;
  for (std::string& argument : arguments) argument = ForDevice(argument, program);
  for (auto& [name, value] : environment) {
    if (name.empty() || name.find('=') != std::string::npos)
      ThrowIfError(BadArgument("'", name, "' is not a variable's name"));
    value = ForDevice(value, program);
  }
  return Map::Of({{"program", place.string()},
                  {"arguments", arguments},
                  {"environment", environment},
                  {"wrapper", program.wrapper},
                  {"folder", fs::current_path().string()},
                  {"libraries", kLibraryFolder},
                  {"emulated", session.Info().emulated},
                  {"merge", AreOneFile(streams.output, streams.errors)}});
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

ProgramResult Stream(const PackedFunc& exchange, const Future& run, const Program& program,
                     const ProgramStreams& streams) {
  const Clock::time_point started = Clock::now();
  int input = streams.input;
  for (bool wants_input = true;;) {
    const std::string bytes = wants_input ? ReadReady(input) : "";
    const int signal = streams.take_signal ? streams.take_signal() : 0;
    const Map state = exchange(run, Bytes{bytes}, input < 0, signal,
                               input >= 0 && wants_input ? kWaitForInputMs : kWaitMs);
    ThrowIfError(
        WithContext(WriteAll(streams.output, state["stdout"].As<std::string_view>()), "stdout"));
    ThrowIfError(
        WithContext(WriteAll(streams.errors, state["stderr"].As<std::string_view>()), "stderr"));
    if (!state["exit_status"].is_null())
      return {state["exit_status"].As<int>(), state["signal"].As<int>()};
    wants_input = state["wants_input"].As<bool>();
    if (program.timeout.count() != 0 && Clock::now() - started > program.timeout) {
      throw Error(ErrorKind::kTimedOut, Cat(program.file.filename().string(), " timed out after ",
                                            absl::FormatDuration(absl::FromChrono(program.timeout)),
                                            ", and was stopped"));
    }
  }
}

compile::Library BuildProgram(Session& session, const Program& program) {
  std::vector<fs::path> inputs = {program.file};
  inputs.insert(inputs.end(), program.build.sources.begin(), program.build.sources.end());
  compile::Options options = prototypes::CompileOptionsOf(program.build);
  options.executable = true;
  compile::Library built = ValueOrThrow(compile::Build(inputs, session.Info(), options));
  client::ConnectionOf(session)->PrintMessage(built.warnings);
  return built;
}

void CheckIsProgram(const fs::path& file) {
  const Mapping contents = ValueOrThrow(Mapping::OfFile(file));
  if (contents.view().starts_with("\177ELF") || contents.view().starts_with("#!")) return;
  throw Error(ErrorKind::kBadModule,
              Cat(file.string(),
                  " is not a program for Linux, a script that begins with #!, or C or C++ source"));
}

Module FindPrograms(Session& session) {
  absl::StatusOr<Module> programs = Catch([&] { return session.Find("programs"); });
  if (!absl::IsNotFound(programs.status())) return ValueOrThrow(std::move(programs));
  throw Error(ErrorKind::kUnsupported, "the server is too old to run programs; upgrade it");
}

}  // namespace
}  // namespace farcall::run

namespace farcall {

ProgramResult RunProgram(Session& session, const Program& program, const ProgramStreams& streams) {
  namespace fs = std::filesystem;
  run::Shipment shipment;
  shipment.AddEmptyFolder(fs::current_path());
  for (const fs::path& path : program.send) shipment.Add(path);
  // A folder that is here is there too, so that the program can write its results into it.
  for (const fs::path& path : program.fetch) {
    std::error_code ignored;
    shipment.AddEmptyFolder(fs::is_directory(path, ignored) ? run::PlaceOf(path)
                                                            : run::PlaceOf(path).parent_path());
  }
  const std::optional<compile::Library> built =
      compile::NeedsBuilding(program.file) ? std::optional(run::BuildProgram(session, program))
                                           : std::nullopt;
  const fs::path& file = built ? built->path : program.file;
  run::CheckIsProgram(file);
  const fs::path place =
      run::PlaceOf(built ? program.file.string() + ".out" : program.file.string());
  shipment.AddFile(file, place, /*executable=*/true);

  const Module programs = run::FindPrograms(session);
  for (const auto& [name, library] :
       run::FindLibraries(session, programs, file, program.build.sysroot)) {
    shipment.AddFile(library, fs::path(run::kLibraryFolder) / name, /*executable=*/false);
  }
  const Map how = run::DescribeStart(session, program, place, streams);
  const Future prepared = shipment.Send(session, programs);
  if (streams.on_start) streams.on_start();
  programs["start"](prepared, how);
  const absl::StatusOr<ProgramResult> result =
      Catch([&] { return run::Stream(programs["exchange"], prepared, program, streams); });
  if (!result.ok()) {
    // The program must not run on until the session's next operation.
    Catch([&] { programs["stop"](prepared); }).IgnoreError();
    ThrowIfError(result.status());
  }
  std::vector<std::string> absent;
  for (const fs::path& path : program.fetch) {
    if (!run::Fetch(session, programs, prepared, path)) absent.push_back(path);
  }
  // A program that has failed is likely to have written nothing, and its own status says more.
  if (absent.empty() || result->exit_status != 0 || result->signal != 0) return *result;
  throw Error(ErrorKind::kNotFound,
              Cat("cannot fetch ", absent[0], ": the program left no such file or folder"));
}

}  // namespace farcall
