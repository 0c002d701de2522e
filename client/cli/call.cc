// `farcall call`: runs a function once, then prints, saves and checks what it returned.
#include <algorithm>

#include "client/cli/argument.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/format.h"
#include "client/cli/model.h"
#include "client/cli/npy.h"
#include "client/cli/signature_flags.h"
#include "common/types/check.h"
#include "common/types/precision.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;

// Above this, one round trip costs less than an upload to a function that turns out not to exist.
constexpr uint64_t kLargeUpload = 4 << 20;

// A file that --save names.
struct Destination {
  std::string name;
  fs::path path;  // With links followed, since saving replaces the file.
  bool raw = false;
};

Destination CheckDestination(const std::string& name) {
  const auto refuse = [&](const auto& why) {
    return Error(ErrorKind::kBadArgument, Cat("cannot save ", name, ": ", why));
  };
  const fs::path extension = fs::path(name).extension();
  if (extension != ".npy" && extension != ".bin") {
    throw refuse("the name must end in .npy, or in .bin for raw bytes");
  }
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(name), error);
  if (error) throw refuse(error.message());
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    throw refuse("it is not a regular file");
  }
  if (const auto trial = OutputFile::Create(path.parent_path()); !trial.ok()) {
    throw refuse(trial.status().message());
  }
  return {name, std::move(path), extension == ".bin"};
}

std::vector<Destination> CheckDestinations(const std::vector<std::string>& names) {
  std::vector<Destination> destinations;
  for (const std::string& name : names) {
    Destination destination = CheckDestination(name);
    if (std::ranges::count(destinations, destination.path, &Destination::path) != 0) {
      throw Error(ErrorKind::kBadArgument, Cat("--save names ", name, " twice"));
    }
    destinations.push_back(std::move(destination));
  }
  return destinations;
}

void Save(ArgValue returned, const std::vector<Destination>& destinations) {
  if (destinations.empty()) return;
  const std::vector<RetValue> results = returned.IsObjectRef<List>()
                                            ? returned.As<std::vector<RetValue>>()
                                            : std::vector{RetValue(returned)};
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Destination& to = destinations[i];
    if (i == results.size()) {
      throw Error(ErrorKind::kBadArgument, Cat("cannot save ", to.name, ": the function has ", i,
                                               i == 1 ? " result" : " results"));
    }
    to.raw ? WriteRaw(to.path, results[i]) : WriteNpy(to.path, results[i]);
    if (to.raw || !results[i].IsObjectRef<Tensor>()) continue;
    if (const DLDataType dtype = results[i].As<Tensor>().dtype(); !NumpyHas(dtype)) {
      PrintNote(Cat("NumPy has no ", ToString(dtype), ", so ", to.name,
                    " holds the same values as float32"));
    }
  }
  if (destinations.size() < results.size()) {
    PrintNote(Cat("saved the first ", destinations.size(), " of ", results.size(),
                  " results; give one --save for each"));
  }
}

absl::Status Check(Session& session, const PackedFunc& function, std::vector<RetValue>& arguments,
                   RetValue returned, const std::vector<Argument>& expected,
                   const stats::Tolerance& tolerance) {
  if (expected.empty()) return absl::OkStatus();
  if (const auto signature = types::Signature::Parse(session.SignatureOf(function));
      signature.ok()) {
    const auto bindings = types::CheckArguments(*signature, Pack(arguments));
    returned =
        types::WithDeclaredPrecision(*signature, bindings.value_or(types::Bindings()), returned);
  }
  std::vector<RetValue> values;
  values.reserve(expected.size());
  for (const Argument& argument : expected) values.push_back(argument.Local());
  return stats::MatchResults(returned, values, tolerance,
                             {.largest_input = stats::LargestTensor(arguments)});
}

// Loading, uploading and calling share one round trip.
std::vector<RetValue> Send(Session& session, const PackedFunc& function,
                           const std::vector<Argument>& arguments, DLDevice device) {
  const auto is_large = [](const Argument& one) { return one.upload_bytes() > kLargeUpload; };
  if (std::ranges::any_of(arguments, is_large)) session.SignatureOf(function);
  return SendArguments(session, arguments, device);
}

}  // namespace

ExitStatus RunCall(const CommonOptions& common, const CallOptions& options) {
  const InvocationOptions& invocation = options.invocation;
  const Inputs inputs(invocation);
  types::Bindings dims = ParseDims(invocation.dims);
  Outputs outputs(options.output_specs);
  const std::vector<Argument> expected = ParseArguments(invocation.expected, invocation.seed);
  ThrowIfError(invocation.tolerance.Validate());
  const std::vector<Destination> destinations = CheckDestinations(options.save);

  Session session = OpenSession(common);
  const DLDevice device = DeviceFor(common, options.module.name);
  const LoadedModule loaded = LoadModule(session, options.module, device);
  const bool uses_saved_sizes = MakesInputs(invocation) && common.signature.empty();
  std::optional<Map> graph;
  if (uses_saved_sizes || common.json || !options.output_specs.empty()) {
    graph = FetchGraph(options.module.name, loaded.module, invocation.function,
                       !options.output_specs.empty());
  }
  ModelOptions model = invocation.model;
  if (graph) outputs.AskOfModel(*graph, model);
  if (graph && uses_saved_sizes) dims = ParseDims(WithSavedSizes(invocation.dims, *graph));
  const PackedFunc function = session.Function(
      loaded.module, invocation.function,
      {.signature = common.signature, .model = model, .grid = common.grid, .block = common.block});
  std::vector<RetValue> arguments =
      Send(session, function, inputs.For(session, function, dims), device);
  const RetValue all = function.CallPacked(Pack(arguments));
  const RetValue returned = Fetch(session, outputs.Pick(session, function, all));

  // The results are printed and saved even if they are wrong, since that is when people look.
  std::vector<Error> errors;
  for (const absl::Status& status :
       {Check(session, function, arguments, returned, expected, invocation.tolerance),
        Catch([&] { Save(returned, destinations); })}) {
    if (!status.ok()) errors.emplace_back(KindOf(status), Cat(status.message()));
  }
  if (common.json) {
    JsonFields fields = {{"results", ResultsOf(returned)}, {"build", loaded.build}};
    outputs.AddNames(fields);
    if (graph) {
      fields["runtime"] = (*graph)["runtime"];
      fields["threads"] = model.threads == 0 ? (*graph)["threads"] : RetValue(model.threads);
    }
    if (!errors.empty()) fields["error"] = ErrorFields(errors[0]);
    PrintJson(std::move(fields));
  } else {
    for (const RetValue& result : ResultsOf(returned)) PrintResult(FormatValue(result) + "\n");
  }
  for (const Error& error : errors) PrintNote(error.what());
  return errors.empty() ? kExitDone : ExitStatusOf(errors[0].kind());
}

}  // namespace farcall::cli
