#include "client/run/staged_program.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "client/prototypes/module_declarations.h"
#include "client/run/libraries.h"
#include "client/session/remote.h"

namespace farcall::run {
namespace {

namespace fs = std::filesystem;

// Where the libraries lie among the device's copy of this machine's paths.
constexpr const char* kLibraryFolder = "/.farcall-libraries";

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

compile::Library BuildProgram(Session& session, const Program& program) {
  std::vector<fs::path> inputs = {program.file};
  inputs.insert(inputs.end(), program.build.sources.begin(), program.build.sources.end());
  compile::Options options = prototypes::CompileOptionsOf(program.build);
  options.executable = true;
  compile::Library built = ValueOrThrow(compile::Build(inputs, session.Info(), options));
  client::ConnectionOf(session)->PrintMessage(built.warnings);
  return built;
}

bool MentionsAny(std::string_view contents, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return memmem(contents.data(), contents.size(), word.data(), word.size()) != nullptr;
  });
}

// The device's kernel would say only that it finds no such file, or does not know the format.
void CheckScript(const fs::path& file, std::string_view text) {
  const char* problem = nullptr;
  if (text.starts_with("\xef\xbb\xbf#!")) {
    problem = " has a byte order mark before its #!; save it without one";
  } else if (!text.starts_with("#!")) {
    problem = " is not a program for Linux, a script that begins with #!, or C or C++ source";
  } else if (text.substr(0, text.find('\n')).ends_with('\r')) {
    problem = " has Windows's line endings (CRLF), which Linux cannot run; save it with LF";
  }
  if (problem != nullptr) throw Error(ErrorKind::kBadModule, Cat(file.string(), problem));
}

// It does not wait, as Session::Find would.
Module FindPrograms(Session& session) {
  v1::Operation operation;
  operation.mutable_load()->set_registered("programs");
  return client::ModuleOf(client::Make(client::ConnectionOf(session), operation));
}

absl::Status BlameOldServer(const absl::Status& status) {
  if (!absl::IsNotFound(status) || !absl::StrContains(status.message(), "no module 'programs'")) {
    return status;
  }
  return Failure(ErrorKind::kUnsupported, "the server is too old to run programs; upgrade it");
}

}  // namespace

StagedProgram::StagedProgram(Session& session, const Program& program)
    : session_(session), program_(program) {
  shipment_.AddEmptyFolder(fs::current_path());
  for (const fs::path& path : program.send) shipment_.Add(path);
  // A folder that is here is there too, so that the program can write its results into it.
  for (const fs::path& path : program.fetch) {
    std::error_code ignored;
    shipment_.AddEmptyFolder(fs::is_directory(path, ignored) ? PlaceOf(path)
                                                             : PlaceOf(path).parent_path());
  }
  if (compile::NeedsBuilding(program.file)) built_.emplace(BuildProgram(session, program));
  const fs::path& file = built_ ? built_->path : program.file;
  const Mapping contents = ValueOrThrow(Mapping::OfFile(file));
  is_script_ = !contents.view().starts_with("\177ELF");
  if (is_script_) CheckScript(file, contents.view());
  uses_google_benchmark_ = MentionsAny(contents.view(), {"libbenchmark.so", "benchmark_min_time"});
  // A sanitizer or a tool gives a backtrace of its own, and must be the first to be loaded.
  takes_crash_handler_ = std::ranges::count(NeededBy(file), "libc.so.6") != 0 &&
                         program.wrapper.empty() &&
                         !MentionsAny(contents.view(), {"san_init", "liblsan.so"});
  place_ = PlaceOf(built_ ? program.file.string() + ".out" : program.file.string());
  shipment_.AddFile(file, place_, /*executable=*/true);

  // In this order, the programs' worker starts while the cache's answers are on their way.
  shipment_.Ask(session);
  programs_ = FindPrograms(session);
  ThrowIfError(BlameOldServer(
      Catch([&] { code_ = FindLibraries(session, programs_, file, program.build.sysroot); })));
  for (const auto& [name, library] : code_) {
    shipment_.AddFile(library, fs::path(kLibraryFolder) / name, /*executable=*/false);
  }
  code_[place_.filename()] = file;
  run_ = shipment_.Send(session, programs_);
}

Map StagedProgram::How(bool merges_streams, bool wants_backtrace) const {
  std::vector<std::string> arguments = program_.arguments;
  std::map<std::string, std::string> environment = program_.environment;
  for (std::string& argument : arguments) argument = ForDevice(argument, program_);
  for (auto& [name, value] : environment) {
    if (name.empty() || name.find('=') != std::string::npos)
      ThrowIfError(BadArgument("'", name, "' is not a variable's name"));
    value = ForDevice(value, program_);
  }
  return Map::Of({{"program", place_.string()},
                  {"arguments", arguments},
                  {"environment", environment},
                  {"wrapper", program_.wrapper},
                  {"folder", fs::current_path().string()},
                  {"libraries", kLibraryFolder},
                  {"emulated", session_.Info().emulated && !is_script_},
                  {"merge", merges_streams},
                  {"backtrace", wants_backtrace && takes_crash_handler_}});
}

void StagedProgram::ThrowIfFailed(const absl::Status& failure) const {
  if (failure.ok()) return;
  shipment_.ThrowIfRefused(session_);
  ThrowIfError(BlameOldServer(failure));
}

}  // namespace farcall::run
