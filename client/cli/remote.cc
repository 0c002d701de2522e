#include "client/cli/remote.h"

#include "client/cli/console.h"
#include "client/cli/pool.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDevicePrefix = "device:";

LoadedModule BuildAndLoad(Session& session, const ModuleOptions& options, DLDevice device) {
  std::vector<fs::path> inputs = {options.name};
  inputs.insert(inputs.end(), options.sources.begin(), options.sources.end());
  const bool for_cpu = DeviceFor({}, options.name).device_type == kDLCPU;
  ShowStatus(Cat("compiling for ", for_cpu ? session.Info().triple : ToString(device)));
  const compile::Library library =
      ValueOrThrow(compile::BuildFor(session, inputs, options.compile, device));
  PrintMessage(library.warnings);  // Also erases the status.
  return {session.SubmitLoad(library.path),
          Map::Of({{"commands", library.commands}, {"cached", library.cached}})};
}

}  // namespace

Session OpenSession(const CommonOptions& options) {
  if (options.server.empty() && options.pool.name.empty() && !options.credentials.empty()) {
    throw Error(ErrorKind::kBadArgument, "--credentials needs --server, or $FARCALL_SERVER");
  }
  SessionOptions session_options = {.timeout = options.timeout,
                                    .on_stdout = PrintMessage,
                                    .on_stderr = PrintMessage,
                                    .on_progress = ShowTransfer,
                                    .interrupted = Interrupted,
                                    .credentials = options.credentials};
  Session session = !options.pool.name.empty() ? AcquireSession(options.pool, session_options)
                    : options.server.empty()
                        ? Session::Local(std::move(session_options))
                        : Session::Connect(options.server, std::move(session_options));
  if (options.device) ThrowIfError(compile::RequireDevice(session, *options.device));
  return session;
}

LoadedModule LoadModule(Session& session, const ModuleOptions& options, DLDevice device) {
  const std::string& name = options.name;
  const bool on_device = name.starts_with(kDevicePrefix);
  if (!on_device && compile::NeedsBuilding(name)) return BuildAndLoad(session, options, device);
  if (!options.sources.empty() || !options.compile.flags.empty()) {
    PrintNote(Cat(name, " is not source, so --source and --cflags do not apply to it"));
  }
  if (on_device) return {session.LoadFromDevice(name.substr(kDevicePrefix.size()))};
  if (name.find_first_of("/.") == std::string::npos) return {session.Find(name)};
  return {session.SubmitLoad(name)};
}

DLDevice DeviceFor(const CommonOptions& common, const std::string& module) {
  if (common.device) return *common.device;
  if (module.ends_with(".cl")) return {kDLOpenCL, 0};
  const bool is_cuda =
      module.ends_with(".cu") || module.ends_with(".ptx") || module.ends_with(".cubin");
  return is_cuda ? DLDevice{kDLCUDA, 0} : kCpu;
}

std::vector<std::string> SplitExpressions(const std::string& text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : text) {
    depth += (c == '(') - (c == ')');
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

RetValue Fetch(Session& session, ArgValue value) {
  if (value.IsObjectRef<Tensor>() && value.As<Tensor>().is_remote()) return session.Download(value);
  if (value.IsObjectRef<List>()) {
    const auto list = value.As<List>();
    std::vector<RetValue> items;
    for (const RetValue& item : list) items.push_back(Fetch(session, item));
    return list.is_tuple() ? List::Tuple(std::move(items)) : List::Of(std::move(items));
  }
  if (value.IsObjectRef<Map>()) {
    const auto map = value.As<Map>();
    std::map<std::string, RetValue> entries;
    for (size_t i = 0; i < map.size(); ++i)
      entries.emplace(map.key(i), Fetch(session, map.value(i)));
    return Map::Of(std::move(entries));
  }
  return value;
}

std::vector<RetValue> ResultsOf(ArgValue returned) {
  if (returned.IsObjectRef<List>() && returned.As<List>().is_tuple()) {
    return returned.As<std::vector<RetValue>>();
  }
  return {RetValue(returned)};
}

}  // namespace farcall::cli
