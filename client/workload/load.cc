#include "client/workload/load.h"

#include "client/compile/compile.h"
#include "client/prototypes/module_declarations.h"
#include "client/session/kernel_device.h"
#include "client/session/remote.h"
#include "client/workload/model.h"
#include "client/workload/option_names.h"
#include "client/workload/refuse.h"

namespace farcall::workload {
namespace {

constexpr std::string_view kDevicePrefix = "device:";

ModuleWithBuild BuildAndSend(Session& session, const std::filesystem::path& file,
                             const BuildOptions& options, DLDevice device, const RunOptions& run) {
  std::vector<std::filesystem::path> inputs = {file};
  inputs.insert(inputs.end(), options.sources.begin(), options.sources.end());
  if (run.on_status) {
    const bool for_cpu = DefaultDevice(file).device_type == kDLCPU;
    run.on_status(Cat("compiling for ", for_cpu ? session.Info().triple : ToString(device)));
  }
  const compile::Library library = ValueOrThrow(
      compile::BuildFor(session, inputs, prototypes::CompileOptionsOf(options), device));
  if (run.on_status) run.on_status("");
  client::ConnectionOf(session)->PrintMessage(library.warnings);
  return {prototypes::SendBuilt(session, inputs, options, library),
          BuildInfo{library.commands, library.cached, library.compiler}};
}

}  // namespace

ModuleWithBuild LoadModule(Session& session, const ModuleSpec& spec, DLDevice device,
                           const RunOptions& run) {
  const std::string& name = spec.name;
  if (IsFileName(name) && compile::NeedsBuilding(name)) {
    return BuildAndSend(session, name, spec.build, device, run);
  }
  // It is no error, because a comparison may give the same options to source and to a library.
  if (spec.build.headers.empty() && (!spec.build.sources.empty() || !spec.build.flags.empty())) {
    Note(session, Cat(name, " is not source, so ", NamesFor(run).build, " do not apply to it"));
  }
  if (IsFileName(name)) return {SendWithWeights(session, name, spec.build)};
  if (!name.starts_with(kDevicePrefix)) return {session.Find(name)};
  return {session.LoadFromDevice(name.substr(kDevicePrefix.size()), spec.build)};
}

bool IsFileName(const std::string& module) {
  return !module.starts_with(kDevicePrefix) && module.find_first_of("/.") != std::string::npos;
}

DLDevice DefaultDevice(const std::string& module) { return client::DeviceForFile(module); }

DLDevice ChooseDevice(Session& session, std::optional<DLDevice> chosen, const std::string& module) {
  if (!chosen) return DefaultDevice(module);
  ThrowIfError(compile::RequireDevice(session, *chosen));
  return *chosen;
}

Implementation Complete(Implementation given, const Workload& job) {
  std::string& file = given.module.name;
  if (const size_t colon = file.rfind(':'); colon != file.npos &&
                                            compile::ExtensionOf(file.substr(0, colon)) == ".py" &&
                                            file.find('/', colon) == file.npos) {
    given.function = file.substr(colon + 1);
    file.resize(colon);
  }
  if (given.function.empty()) given.function = job.function;
  if (!given.module.name.empty()) return given;
  given.module.name = job.module.name;
  if (given.module.build == BuildOptions()) given.module.build = job.module.build;
  return given;
}

void StopIfInterrupted(const Session& session) {
  const std::function<bool()>& interrupted = client::ConnectionOf(session)->options().interrupted;
  if (interrupted && interrupted()) throw Error(ErrorKind::kCancelled, "cancelled by the client");
}

void Note(Session& session, const std::string& text) {
  client::ConnectionOf(session)->PrintMessage(Cat("farcall: ", text, "\n"));
}

}  // namespace farcall::workload

namespace farcall {

Module Session::Load(const std::filesystem::path& file, const BuildOptions& build) {
  return client::AwaitLoad(SubmitLoad(file, build));
}

Module Session::SubmitLoad(const std::filesystem::path& file, const BuildOptions& build) {
  if (compile::NeedsBuilding(file)) {
    return workload::BuildAndSend(*this, file, build, kCpu, {}).module;
  }
  const bool has_compiler_options =
      !build.flags.empty() || !build.compiler.empty() || !build.sysroot.empty();
  if (!build.sources.empty() || (has_compiler_options && build.headers.empty())) {
    Refuse(file.string(), " is not source or an object, so it is not compiled and takes no ",
           "further files, compiler, flags or sysroot");
  }
  return workload::SendWithWeights(*this, file, build);
}

Module Session::LoadFromDevice(const std::string& path, const BuildOptions& build) {
  return prototypes::LoadFromDevice(*this, path, build);
}

}  // namespace farcall
