#include "client/tune/identity.h"

#include "absl/strings/str_join.h"
#include "client/compile/compile.h"
#include "client/session/local_reference.h"
#include "client/workload/fingerprint.h"
#include "client/workload/sides.h"

namespace farcall::tune {
namespace {

std::string FileNamesOf(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const std::filesystem::path& file : files) names.push_back(file.filename().string());
  return compile::JoinWords(names);
}

// The files' contents are checked apart, so the run may be resumed from another folder.
std::string CodeText(const ModuleSpec& module, const std::string& function) {
  const BuildOptions& build = module.build;
  std::vector<std::string> parts = {function,
                                    FileNamesOf({module.name}),
                                    FileNamesOf(build.sources),
                                    FileNamesOf(build.headers),
                                    compile::JoinWords(build.compiler),
                                    compile::JoinWords(build.flags),
                                    build.sysroot.string()};
  std::erase(parts, "");
  return absl::StrJoin(parts, " ");
}

std::string NumberText(std::optional<double> number) { return number ? Cat(*number) : "default"; }

}  // namespace

Identity IdentityOf(const Workload& workload, const TuneOptions& options) {
  std::map<std::string, int> kinds;
  for (const TuneParameter& parameter : options.parameters) {
    kinds[parameter.name] = static_cast<int>(parameter.kind);
  }
  std::vector<std::string> parameters;
  for (const auto& [name, kind] : kinds) {
    constexpr const char* kKindNames[] = {"", " (flags)", " (launch)"};
    parameters.push_back(name + kKindNames[kind]);
  }
  std::vector<std::string> dims;
  dims.reserve(workload.inputs.dims.size());
  for (const Dim& dim : workload.inputs.dims) {
    dims.push_back(Cat(dim.name, "=", dim.values.size() == 1 ? dim.values[0] : "varied"));
  }
  const FunctionOptions& function = workload.options;
  const Check& check = workload.check;
  const BenchOptions& bench = options.bench;
  const uint64_t seed = workload.inputs.seed;
  return {
      {"function", CodeText(workload.module, workload.function)},
      {"signature", function.signature},
      {"set-up", absl::StrJoin(workload::PreparationFlags(function), " ")},
      {"inputs' signature", function.inputs},
      {"list of unchecked results",
       Cat(absl::StrJoin(check.skip, ","), "/",
           absl::StrJoin(check.lengths, ",", absl::PairFormatter("=")))},
      {"list of parameters", absl::StrJoin(parameters, ", ")},
      {"list of dims", absl::StrJoin(dims, " ")},
      {"list of arguments", workload::Fingerprint(workload.inputs.arguments, seed)},
      {"seed", Cat(seed)},
      {"launch", Cat(absl::StrJoin(function.grid, ","), "/", absl::StrJoin(function.block, ","))},
      {"reference", !check.reference ? "none"
                    : check.reference->local.defined()
                        ? client::LocalReference(check.reference->local, "").name()
                        : CodeText(check.reference->module, check.reference->function)},
      {"expected result", workload::Fingerprint(check.expect, seed)},
      {"tolerance", Cat(NumberText(check.rtol ? check.rtol : bench.rtol), " ",
                        NumberText(check.atol ? check.atol : bench.atol))},
      {"work", Cat(bench.flops, "/", bench.bytes)},
      {"way of timing",
       Cat("cold_cache=", bench.cold_cache, " restore=", bench.restore.value_or(true),
           " vary_inputs=", bench.vary_inputs.value_or(true), " threads=", bench.threads,
           " cpus=", absl::StrJoin(bench.cpus, ","))}};
}

}  // namespace farcall::tune
