// `farcall call`: runs a function once, then prints and saves what it returned.
#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json.h"
#include "client/cli/output_path.h"
#include "client/compile/compile.h"
#include "client/workload/archive.h"
#include "client/workload/named_arrays.h"
#include "client/workload/npy.h"
#include "client/workload/refuse.h"
#include "common/value/strings.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;

// A file that --save names.
struct Destination {
  std::string name;
  fs::path path;  // With links followed, since saving replaces the file.
  bool raw = false;
};

Destination CheckDestination(const std::string& name) {
  const std::string extension = compile::ExtensionOf(name);
  if (extension != ".npy" && extension != ".bin" && !workload::IsArchiveName(name)) {
    Refuse("cannot save ", name,
           ": the name must end in .npy, .npz or .safetensors, or in .bin for raw bytes");
  }
  return {name, CheckWritable(name), extension == ".bin"};
}

std::vector<Destination> CheckDestinations(const std::vector<std::string>& names) {
  std::vector<Destination> destinations;
  for (const std::string& name : names) {
    Destination destination = CheckDestination(name);
    if (std::ranges::count(destinations, destination.path, &Destination::path) != 0) {
      throw Error(ErrorKind::kBadArgument, Cat("--save names ", name, " twice"));
    }
    if (names.size() > 1 && workload::IsArchiveName(name))
      Refuse("--save ", name, " takes all the results, so give no other --save");
    destinations.push_back(std::move(destination));
  }
  return destinations;
}

bool IsArchive(const std::vector<Destination>& destinations) {
  return !destinations.empty() && workload::IsArchiveName(destinations[0].name);
}

// A function that returns a map has named its results itself.
NamedArrays NameResults(const CallResult& result, const std::vector<RetValue>& results) {
  if (result.value.IsObjectRef<Map>()) {
    const auto entries = result.value.As<std::map<std::string, RetValue>>();
    return {entries.begin(), entries.end()};
  }
  NamedArrays arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    arrays.emplace_back(
        result.names.size() == results.size() ? result.names[i] : workload::NameOfUnnamed(i),
        results[i]);
  }
  return arrays;
}

void Save(const CallResult& result, const std::vector<Destination>& destinations) {
  if (destinations.empty()) return;
  const RetValue& returned = result.value;
  // Lists of strings are one array.
  const bool has_several =
      returned.IsObjectRef<List>() && (returned.As<List>().is_tuple() || !Strings::Of(returned));
  const std::vector<RetValue> results =
      has_several ? returned.As<std::vector<RetValue>>() : std::vector{returned};
  if (IsArchive(destinations)) {
    return workload::WriteArrays(destinations[0].path, destinations[0].name,
                                 NameResults(result, results));
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Destination& to = destinations[i];
    if (i == results.size()) {
      throw Error(ErrorKind::kBadArgument, Cat("cannot save ", to.name, ": the function has ", i,
                                               i == 1 ? " result" : " results"));
    }
    to.raw ? workload::WriteRaw(to.path, results[i]) : workload::WriteNpy(to.path, results[i]);
    if (to.raw || !results[i].IsObjectRef<Tensor>()) continue;
    if (const DLDataType dtype = results[i].As<Tensor>().dtype(); !workload::NumpyHas(dtype)) {
      PrintNote(Cat("NumPy has no ", ToString(dtype), ", so ", to.name,
                    " holds the same values as float32"));
    }
  }
  if (destinations.size() < results.size()) {
    PrintNote(Cat("saved the first ", destinations.size(), " of ", results.size(),
                  " results; give one --save for each"));
  }
}

// A function's results: the items of a tuple, or else the one value.
std::vector<RetValue> ResultsOf(ArgValue returned) {
  if (returned.IsObjectRef<List>() && returned.As<List>().is_tuple()) {
    return returned.As<std::vector<RetValue>>();
  }
  return {RetValue(returned)};
}

void PrintCallJson(const CallResult& result, const std::vector<Error>& errors) {
  JsonFields fields = {{"results", ResultsOf(result.value)}, {"build", BuildFields(result.build)}};
  if (!result.names.empty()) fields["result_names"] = result.names;
  if (result.runtime) fields["runtime"] = *result.runtime;
  if (result.threads) fields["threads"] = *result.threads;
  if (!errors.empty()) fields["error"] = ErrorFields(errors[0]);
  PrintJson(std::move(fields));
}

}  // namespace

ExitStatus RunCall(const CommonOptions& common, const CallOptions& options) {
  const Workload job = MakeWorkload(common, options.job);
  const std::vector<Destination> destinations = CheckDestinations(options.save);
  Session session = OpenSession(common);

  // The results are printed and saved even if they are wrong, since that is when people look.
  std::optional<CallResult> result;
  RunOptions run = TerminalRun();
  run.on_result = [&](const CallResult& unchecked) { result = unchecked; };
  run.with_runtime = common.json;
  run.with_names = IsArchive(destinations);
  const absl::Status called = Catch([&] { Call(session, job, run); });
  if (!result) throw Error(KindOf(called), Cat(called.message()));

  std::vector<Error> errors;
  for (const absl::Status& status : {called, Catch([&] { Save(*result, destinations); })}) {
    if (!status.ok()) errors.emplace_back(KindOf(status), Cat(status.message()));
  }
  if (common.json) {
    PrintCallJson(*result, errors);
  } else {
    for (const RetValue& each : ResultsOf(result->value)) PrintResult(FormatValue(each) + "\n");
  }
  for (const Error& error : errors) PrintNote(error.what());
  return errors.empty() ? kExitDone : ExitStatusOf(errors[0].kind());
}

}  // namespace farcall::cli
