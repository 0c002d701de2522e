#include "server/loaders/programs/command.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "server/ipc/programs.h"

namespace farcall::server::programs {
namespace {

namespace fs = std::filesystem;

using Strings = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

Variables WithWorkersOwn(Variables variables, const std::string& libraries) {
  for (char** next = environ; *next != nullptr; ++next) {
    variables.insert(absl::StrSplit(*next, absl::MaxSplits('=', 1)));
  }
  variables.erase(ipc::kLauncherVariable);
  variables.erase(ipc::kNoNamespacesVariable);
  std::string& search_path = variables["LD_LIBRARY_PATH"];
  search_path = Cat(libraries, search_path.empty() ? "" : ":", search_path);
  return variables;
}

}  // namespace

Command::Command(const Tree& tree, const Map& how)
    : name(fs::path(how["program"].As<std::string>()).filename()),
      words(how["wrapper"].As<Strings>()),
      folder(tree.PlaceOf(how["folder"].As<std::string>())),
      crash_report(tree.PlaceOf(".farcall-crash-report")) {
  // A program for an emulated CPU needs the emulator that the worker itself runs in.
  const char* launcher = std::getenv(ipc::kLauncherVariable);
  const bool emulated = launcher != nullptr && how["emulated"].As<bool>();
  if (emulated) {
    const Strings more = absl::StrSplit(launcher, '\n');
    words.insert(words.end(), more.begin(), more.end());
  }
  path = "./" + tree.PlaceOf(how["program"].As<std::string>()).lexically_relative(folder).string();
  words.push_back(path);
  std::ranges::move(how["arguments"].As<Strings>(), std::back_inserter(words));

  Variables variables = WithWorkersOwn(how["environment"].As<Variables>(),
                                       tree.PlaceOf(how["libraries"].As<std::string>()));
  const fs::path handler = OwnFolder().parent_path() / "lib/farcall/crash_handler.so";
  // Those characters would split the path, and the dynamic linker would complain to stderr.
  if (how["backtrace"].As<bool>() && !variables.contains("LD_PRELOAD") &&
      handler.string().find_first_of(" :,") == std::string::npos &&
      access(handler.c_str(), R_OK) == 0) {
    variables[emulated ? "QEMU_SET_ENV" : "LD_PRELOAD"] =
        Cat(emulated ? "LD_PRELOAD=" : "", handler.string());
    variables["FARCALL_CRASH_REPORT"] = crash_report;
  }
  for (const auto& [key, value] : variables) environment.push_back(Cat(key, "=", value));
}

Process Command::Start(std::map<int, int> descriptors) const {
  const fs::path before = fs::current_path();
  fs::current_path(folder);
  absl::StatusOr<Process> started = Process::Start(
      {.command = words, .descriptors = std::move(descriptors), .environment = environment});
  fs::current_path(before);
  if (absl::IsNotFound(started.status()) && words[0] == path) {
    throw Error(ErrorKind::kNotFound, Cat("cannot run ", name, ": the device's sandbox lacks the ",
                                          "interpreter or dynamic linker that it names"));
  }
  return ValueOrThrow(std::move(started));
}

}  // namespace farcall::server::programs
