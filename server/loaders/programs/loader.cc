// The module "programs", through which a client runs whole programs. client/run calls
// it, and docs/programs.md lists its functions.
#include "server/loaders/loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "server/ipc/programs.h"
#include "server/loaders/packed_module.h"
#include "server/loaders/programs/child.h"
#include "server/loaders/programs/timing.h"

namespace farcall::server::programs {
namespace {

using Strings = std::vector<std::string>;

constexpr std::chrono::seconds kLongestWait{10};

struct Run {
  static constexpr const char* kTypeKey = "farcall.Run";

  Tree tree;
  std::optional<Child> child;
  std::filesystem::path crash_report;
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

// It gives the run back, so that what follows can depend on it without waiting.
Ref<Run> Start(const Ref<Run>& run, const Map& how) {
  const Command command(run->tree, how);
  run->tree.LinkFromRoot();
  run->crash_report = command.crash_report;
  run->child.emplace(command, how["merge"].As<bool>());
  return run;
}

uint64_t PeakMemory(const Ref<Run>& run, const Map& how) {
  run->tree.LinkFromRoot();
  return MeasurePeakMemory(Command(run->tree, how));
}

PackedFunc Timer(const Ref<Run>& run, const Map& how) {
  run->tree.LinkFromRoot();
  return PackedFunc::FromTyped([run, command = Command(run->tree, how)] { RunQuietly(command); });
}

std::string ReadCrashReport(const Run& run) {
  constexpr size_t kLongest = 16 << 10;
  const absl::StatusOr<Mapping> report = Mapping::OfFile(run.crash_report);
  return report.ok() ? std::string(report->view().substr(0, kLongest)) : "";
}

Map Exchange(const Ref<Run>& run, Bytes input, bool ends_input, int signal, int wait_ms) {
  if (!run->child) throw Error(ErrorKind::kBadArgument, "the program has not been started");
  if (signal != 0) Child::Signal(signal);
  const auto wait =
      std::min<std::chrono::milliseconds>(std::chrono::milliseconds(wait_ms), kLongestWait);
  const auto [wants_input, output, errors, exit] =
      run->child->Exchange(input.data, ends_input, wait);
  const char* no_namespaces = std::getenv(ipc::kNoNamespacesVariable);
  const std::string frames = exit && exit->signal != 0 ? ReadCrashReport(*run) : "";
  return Map::Of({{"wants_input", wants_input},
                  {"stdout", Bytes{output}},
                  {"stderr", Bytes{errors}},
                  {"exit_status", exit ? RetValue(exit->code) : RetValue()},
                  {"signal", exit ? exit->signal : 0},
                  {"frames", Bytes{frames}},
                  {"no_namespaces", no_namespaces != nullptr ? no_namespaces : ""}});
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
                  {"peak_memory", PackedFunc::FromTyped(PeakMemory)},
                  {"timer", PackedFunc::FromTyped(Timer)},
                  {"stop", PackedFunc::FromTyped(Stop)},
                  {"collect", PackedFunc::FromTyped(Collect)}}));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::programs
