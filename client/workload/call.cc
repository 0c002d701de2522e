// Validate, Call and Describe of farcall/workload.h.
#include "client/workload/expected.h"
#include "client/workload/inputs.h"
#include "client/workload/load.h"
#include "client/workload/model.h"
#include "client/workload/refuse.h"
#include "client/workload/sides.h"
#include "client/workload/sweep.h"
#include "common/stats/match.h"
#include "common/types/check.h"
#include "common/types/precision.h"
#include "common/types/results.h"

namespace farcall {
namespace {

bool FiltersResults(const Check& check) { return !check.skip.empty() || !check.lengths.empty(); }

void CheckResults(Session& session, const Workload& job, const Module& module,
                  const PackedFunc& function, std::vector<RetValue>& arguments,
                  const types::ResultFilter& filter, RetValue returned) {
  if (job.check.expect.empty()) return;
  if (const auto signature = types::Signature::Parse(session.SignatureOf(function));
      signature.ok()) {
    const auto bindings = types::CheckArguments(*signature, workload::Pack(arguments));
    returned =
        types::WithDeclaredPrecision(*signature, bindings.value_or(types::Bindings()), returned);
  }
  ThrowIfError(stats::MatchResults(
      ValueOrThrow(filter.Skip(returned)), workload::ExpectedValues(session, job, module, function),
      {job.check.rtol, job.check.atol}, {.largest_input = stats::LargestTensor(arguments)}));
}

}  // namespace

void Validate(const Workload& workload, const RunOptions& run) {
  if (workload.module.name.empty() || workload.function.empty()) {
    Refuse("a workload needs the names of a module and of a function");
  }
  const workload::OptionNames& names = workload::NamesFor(run);
  const workload::InputMaker inputs(workload, names);
  workload::Sweep(workload.inputs.dims, names);
  const workload::OutputPicker outputs(workload.check.output_specs);
  if (!workload.check.output_specs.empty() && FiltersResults(workload.check)) {
    Refuse(names.output_specs, " pick the results themselves, so no result can be skipped or cut");
  }
  ThrowIfError(stats::Tolerance{workload.check.rtol, workload.check.atol}.Validate());
}

CallResult Call(Session& session, const Workload& workload, const RunOptions& run) {
  Validate(workload, run);
  if (workload.check.reference) {
    Refuse("only bench and compare check against a reference; for one call, give what to expect");
  }
  const workload::OptionNames& names = workload::NamesFor(run);
  workload::CheckPlaceholders(workload, names);
  types::Bindings dims = workload::OnlyPoint(workload.inputs.dims, names);
  const DLDevice device = workload::ChooseDevice(session, workload.device, workload.module.name);
  const workload::ModuleWithBuild loaded = workload::LoadModule(
      session, workload::WithSteps(workload.module, workload.function, workload.options), device,
      run);

  const bool uses_saved_sizes = workload::UsesSavedSizes(workload.inputs, workload.options);
  const bool picks = !workload.check.output_specs.empty();
  std::optional<Map> graph;
  if (uses_saved_sizes || picks || run.with_runtime) {
    graph = workload::FetchGraph(workload.module.name, loaded.module, workload.function, picks);
  }
  FunctionOptions options = workload.options;
  workload::OutputPicker outputs(workload.check.output_specs);
  if (graph) outputs.AskOfModel(*graph, options.model, names);
  workload::InputMaker inputs(workload, names);
  if (graph && uses_saved_sizes) {
    inputs.UseExamples(*graph);
    dims = workload::OnlyPoint(workload::WithSavedSizes(workload.inputs.dims, *graph), names);
  }

  // Loading, uploading and calling share one round trip.
  const PackedFunc function = session.Function(loaded.module, workload.function, options);
  std::vector<RetValue> arguments = inputs.Make(session, function, dims, device);
  const Check& check = workload.check;
  const types::ResultFilter filter = ValueOrThrow(
      types::ResultFilter::Create(FiltersResults(check) ? session.SignatureOf(function) : "",
                                  arguments, check.skip, check.lengths));
  const RetValue all = function.CallPacked(workload::Pack(arguments));
  CallResult result = {.value = workload::Fetch(session, outputs.Pick(session, function, all)),
                       .names = outputs.Names(),
                       .build = loaded.build};
  if (run.with_names)
    result.names = workload::ResultNames(session, workload, loaded.module, function);
  if (graph && run.with_runtime) {
    result.runtime = (*graph)["runtime"].As<std::string>();
    result.threads =
        options.model.threads != 0 ? options.model.threads : (*graph)["threads"].As<int>();
  }
  const RetValue whole = result.value;
  const absl::StatusOr<RetValue> trimmed = filter.Trim(whole);
  result.value = trimmed.value_or(whole);
  if (run.on_result) run.on_result(result);
  ThrowIfError(WithContext(trimmed.status(), workload.function));
  CheckResults(session, workload, loaded.module, function, arguments, filter, result.value);
  return result;
}

ModuleDescription Describe(Session& session, const ModuleSpec& module,
                           const DescribeOptions& options, const RunOptions& run) {
  const types::Bindings dims = workload::OnlyPoint(options.dims, workload::NamesFor(run));
  const DLDevice device = workload::ChooseDevice(session, options.device, module.name);
  const workload::ModuleWithBuild loaded = workload::LoadModule(session, module, device, run);
  ModuleDescription description = {.build = loaded.build};
  bool may_be_model = true;
  for (const auto& [name, signature, prototype] : session.Functions(loaded.module)) {
    FunctionDescription& function = description.functions.emplace_back();
    function.name = name;
    function.prototype = prototype;
    function.signature = signature.empty() ? options.signature : signature;
    workload::AddSpecs(dims, function);
    if (!may_be_model) continue;
    function.graph = workload::FetchGraph(module.name, loaded.module, name, options.nodes);
    may_be_model = function.graph.has_value();
  }
  return description;
}

}  // namespace farcall
