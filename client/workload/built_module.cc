#include "client/workload/built_module.h"

#include "client/prototypes/module_declarations.h"

namespace farcall::workload {
namespace {

std::vector<std::filesystem::path> InputsOf(const ModuleSpec& spec) {
  std::vector<std::filesystem::path> inputs = {spec.name};
  inputs.insert(inputs.end(), spec.build.sources.begin(), spec.build.sources.end());
  return inputs;
}

}  // namespace

BuiltModule BuildModule(Session& session, const ModuleSpec& spec, DLDevice device) {
  BuiltModule built = {spec};
  if (!IsFileName(spec.name)) return built;
  built.files = InputsOf(spec);
  if (!compile::NeedsBuilding(spec.name)) return built;
  compile::Options options = prototypes::CompileOptionsOf(spec.build);
  options.lists_headers = true;
  built.library = std::make_shared<compile::Library>(
      ValueOrThrow(compile::BuildFor(session, built.files, options, device)));
  built.named = std::make_shared<prototypes::NamedFunctions>(
      prototypes::BuildNamedFunctions(session, built.files, spec.build, *built.library));
  built.files.insert(built.files.end(), built.library->headers.begin(),
                     built.library->headers.end());
  return built;
}

Module SendBuilt(Session& session, const BuiltModule& built) {
  if (built.library == nullptr) return LoadModule(session, built.spec, kCpu, {}).module;
  return prototypes::SendBuilt(session, InputsOf(built.spec), built.spec.build, *built.library,
                               *built.named);
}

}  // namespace farcall::workload
