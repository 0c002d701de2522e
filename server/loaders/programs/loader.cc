// The module "programs", through which a client runs whole programs. client/run/program.cc calls
// it, and docs/programs.md lists its functions.
#include "server/loaders/loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "absl/strings/str_split.h"
#include "server/ipc/programs.h"
#include "server/loaders/packed_module.h"
#include "server/loaders/programs/child.h"
#include "server/loaders/programs/tree.h"

namespace farcall::server::programs {
namespace {

using Strings = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

constexpr std::chrono::seconds kLongestWait{10};

struct Run {
  static constexpr const char* kTypeKey = "farcall.Run";

  Tree tree;
  std::optional<Child> child;
};

// With RTLD_NOLOAD, the dynamic linker reports an error only for a library that it cannot find.
Strings MissingLibraries(const Strings& names) {
  Strings missing;
  for (const std::string& name : names) {
    dlerror();
    if (void* loaded = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      dlclose(loaded);
    } else if (dlerror() != nullptr) {
      missing.push_back(name);
    }
  }
  return missing;
}

// Each file is [loose name, path, executable].
Ref<Run> Prepare(const Strings& folders, const std::vector<List>& files) {
  Ref<Run> run = Ref<Run>::Make();
  for (const std::string& folder : folders) run->tree.AddFolder(folder);
  for (const List& file : files) {
    run->tree.AddFile(file[0].As<std::string>(), file[1].As<std::string>(), file[2].As<bool>());
  }
  return run;
}

Strings Environment(const Variables& chosen, const std::string& libraries) {
  Variables variables = chosen;
  for (char** next = environ; *next != nullptr; ++next) {
    variables.insert(absl::StrSplit(*next, absl::MaxSplits('=', 1)));
  }
  variables.erase(ipc::kLauncherVariable);
  std::string& search_path = variables["LD_LIBRARY_PATH"];
  search_path = Cat(libraries, search_path.empty() ? "" : ":", search_path);
  Strings environment;
  for (const auto& [name, value] : variables) environment.push_back(Cat(name, "=", value));
  return environment;
}

void Start(const Ref<Run>& run, const Map& how) {
  Strings command = how["wrapper"].As<Strings>();
  // A program for an emulated CPU needs the emulator that the worker itself runs in.
  if (const char* launcher = std::getenv(ipc::kLauncherVariable);
      launcher != nullptr && how["emulated"].As<bool>()) {
    const Strings words = absl::StrSplit(launcher, '\n');
    command.insert(command.end(), words.begin(), words.end());
  }
  const std::filesystem::path folder = run->tree.PlaceOf(how["folder"].As<std::string>());
  command.push_back(
      "./" +
      run->tree.PlaceOf(how["program"].As<std::string>()).lexically_relative(folder).string());
  std::ranges::move(how["arguments"].As<Strings>(), std::back_inserter(command));
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(folder);
  const absl::Status started = Catch([&] {
    run->child.emplace(command,
                       Environment(how["environment"].As<Variables>(),
                                   run->tree.PlaceOf(how["libraries"].As<std::string>())),
                       how["merge"].As<bool>());
  });
  std::filesystem::current_path(before);
  ThrowIfError(started);
}

Map Exchange(const Ref<Run>& run, Bytes input, bool ends_input, int signal, int wait_ms) {
  if (!run->child) throw Error(ErrorKind::kBadArgument, "the program has not been started");
  if (signal != 0) Child::Signal(signal);
  const auto wait =
      std::min<std::chrono::milliseconds>(std::chrono::milliseconds(wait_ms), kLongestWait);
  const auto [wants_input, output, errors, exit] =
      run->child->Exchange(input.data, ends_input, wait);
  return Map::Of({{"wants_input", wants_input},
                  {"stdout", Bytes{output}},
                  {"stderr", Bytes{errors}},
                  {"exit_status", exit ? RetValue(exit->code) : RetValue()},
                  {"signal", exit ? exit->signal : 0}});
}

void Stop(const Ref<Run>& run) { run->child.reset(); }

std::vector<List> Collect(const Ref<Run>& run, const std::string& path) {
  std::vector<List> files;
  for (const auto& [relative, loose, executable] : run->tree.Collect(path)) {
    files.push_back(List::Of({loose, relative, executable}));
  }
  return files;
}

bool Accepts(const ModuleFile& file) {
  return file.path.empty() && file.name == ipc::kProgramsModule;
}

absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& /*file*/) {
  return MakePackedModule(
      Module::Of({{"missing_libraries", PackedFunc::FromTyped(MissingLibraries)},
                  {"prepare", PackedFunc::FromTyped(Prepare)},
                  {"start", PackedFunc::FromTyped(Start)},
                  {"exchange", PackedFunc::FromTyped(Exchange)},
                  {"stop", PackedFunc::FromTyped(Stop)},
                  {"collect", PackedFunc::FromTyped(Collect)}}));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::programs
