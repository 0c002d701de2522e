#include "client/cli/bench.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/console.h"
#include "client/cli/model.h"
#include "client/cli/pool.h"
#include "client/cli/signature_flags.h"
#include "client/results/text.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;
using results::Record;

constexpr size_t kMostPoints = 1000;
constexpr uint64_t kLargestResultsFile = 256 << 20;
constexpr int kSamplingBarWidth = 20;

// One setting of every --dim.
struct Point {
  types::Bindings dims;
  std::map<std::string, int64_t> swept;
};

// "n=1,min(2,3)" gives "n=1" and "n=min(2,3)".
std::vector<std::string> Alternatives(const std::string& text) {
  const std::string name = text.substr(0, text.find('=') + 1);
  std::vector<std::string> alternatives = SplitExpressions(text.substr(name.size()));
  for (std::string& alternative : alternatives) alternative.insert(0, name);
  return alternatives;
}

std::vector<Point> Sweep(const std::vector<std::string>& texts) {
  std::vector<std::vector<std::string>> settings = {{}};
  std::vector<std::string> swept;
  for (const std::string& text : texts) {
    const std::vector<std::string> alternatives = Alternatives(text);
    if (settings.size() * alternatives.size() > kMostPoints) {
      ThrowIfError(BadArgument("--dim: a sweep may have ", kMostPoints, " points at most"));
    }
    if (alternatives.size() > 1) {
      swept.emplace_back(absl::StripAsciiWhitespace(text.substr(0, text.find('='))));
    }
    for (const std::vector<std::string>& setting : std::exchange(settings, {})) {
      for (const std::string& next : alternatives) settings.emplace_back(setting).push_back(next);
    }
  }
  std::vector<Point> points;
  for (const std::vector<std::string>& setting : settings) {
    Point& point = points.emplace_back(Point{ParseDims(setting), {}});
    for (const std::string& name : swept) {
      if (!point.dims.dimensions.contains(name)) {
        ThrowIfError(BadArgument("--dim ", name, ": only sizes can be swept, not dtypes"));
      }
      point.swept[name] = point.dims.dimensions[name];
    }
  }
  return points;
}

std::string Render(ResultFormat format, std::span<const Record> records) {
  constexpr std::string (*kWriters[])(std::span<const Record>) = {
      results::ToTable, results::ToJson, results::ToCsv, results::ToGoogleBenchmark,
      results::ToHtml};
  return kWriters[static_cast<int>(format)](records);
}

// Where --save leads, found to be writable before any time is spent.
fs::path CheckOutput(const std::string& name) {
  if (name.empty()) return {};
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(name), error);
  absl::Status status = OutputFile::Create(path.parent_path()).status();
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    status = BadArgument("it is not a regular file");
  }
  if (!status.ok()) ThrowIfError(BadArgument("cannot write ", name, ": ", status.message()));
  return path;
}

void ShowProgress(const std::string& title, const BenchProgress& progress) {
  if (progress.phase != BenchProgress::Phase::kSampling) {
    const bool queued = progress.phase == BenchProgress::Phase::kQueued;
    return ShowStatus(Cat(title, queued ? ": waiting for the device" : ": warming up"));
  }
  std::string bar(static_cast<size_t>(std::clamp(progress.fraction, 0.0, 1.0) * kSamplingBarWidth),
                  '#');
  bar.resize(kSamplingBarWidth, '-');
  ShowStatus(Cat(title, ": [", bar, "] ", progress.samples, " samples, median ",
                 results::TimeText(progress.median_ns)));
}

// Those that would make two runs of one function differ.
std::string ControlsText(const TimingOptions& options) {
  const BenchOptions& bench = options.bench;
  std::vector<std::string> words;
  if (bench.cold_cache) words.emplace_back("--cold-cache");
  if (bench.restore) words.emplace_back(*bench.restore ? "--restore" : "--no-restore");
  if (!bench.cpus.empty()) words.push_back(Cat("--cpus ", absl::StrJoin(bench.cpus, ",")));
  if (bench.threads != 0) words.push_back(Cat("--threads ", bench.threads));
  if (bench.cooldown.count() != 0) {
    words.push_back(Cat("--cooldown ", absl::FormatDuration(absl::FromChrono(bench.cooldown))));
  }
  const ModelOptions& model = options.invocation.model;
  for (const std::string& output : model.outputs) words.push_back(Cat("--output ", output));
  if (model.quantize) words.emplace_back("--quantize");
  if (model.dequantize) words.emplace_back("--dequantize");
  if (options.invocation.seed != 0) words.push_back(Cat("--seed ", options.invocation.seed));
  return absl::StrJoin(words, " ");
}

// A function that is ready to be timed, and its part of a record but for the result.
struct Entrant {
  PackedFunc function;
  results::Side side;
  std::optional<Map> graph;  // Of a model whose saved sizes may be needed.
};

Entrant Enter(Session& session, const CommonOptions& common, const TimingOptions& options,
              const ModuleOptions& module, const std::string& name) {
  std::vector<std::string> all = {options.module.name};
  if (options.module_b) all.push_back(*options.module_b);
  if (!options.reference.empty()) all.push_back(options.reference);
  FunctionOptions lookup = OptionsFor(module.name, all, common.signature, options.invocation.model);
  // Beside kernels, code for the CPU has no use for their sizes.
  const auto has_kernels = [](const std::string& file) {
    return DeviceFor({}, file).device_type != kDLCPU;
  };
  if (has_kernels(module.name) ||
      (std::ranges::none_of(all, has_kernels) && module.name != options.reference)) {
    lookup.grid = common.grid;
    lookup.block = common.block;
  }
  const LoadedModule loaded = LoadModule(session, module, DeviceFor(common, options.module.name));
  results::Side side = {.module = module.name, .function = name, .controls = ControlsText(options)};
  for (const auto& [flag, sizes] :
       {std::pair("--grid ", &lookup.grid), {"--block ", &lookup.block}}) {
    if (!sizes->empty())
      side.controls += Cat(side.controls.empty() ? "" : " ", flag, absl::StrJoin(*sizes, ","));
  }
  if (!loaded.build.is_null()) {
    side.cflags = compile::JoinWords(module.compile.flags);
    side.commands = loaded.build.As<Map>()["commands"].As<std::vector<compile::Command>>();
  }
  const bool uses_saved_sizes = MakesInputs(options.invocation) && lookup.signature.empty();
  return {session.Function(loaded.module, name, lookup), std::move(side),
          uses_saved_sizes ? FetchGraph(module.name, loaded.module, name) : std::nullopt};
}

// In a comparison, FUNCTION may be NAME_A:NAME_B.
std::vector<Entrant> EnterAll(Session& session, const CommonOptions& common,
                              const TimingOptions& options) {
  const std::string& name = options.invocation.function;
  if (!options.module_b) return {Enter(session, common, options, options.module, name)};
  ModuleOptions a = options.module;
  ModuleOptions b = options.module;
  b.name = *options.module_b;
  std::ranges::copy(options.flags_a, std::back_inserter(a.compile.flags));
  std::ranges::copy(options.flags_b, std::back_inserter(b.compile.flags));
  const size_t colon = name.find(':');
  return {Enter(session, common, options, a, name.substr(0, colon)),
          Enter(session, common, options, b, name.substr(colon + 1))};
}

// `function` is the name of the one that it checks.
PackedFunc LoadReference(Session& session, const CommonOptions& common,
                         const TimingOptions& options, const std::string& function) {
  ModuleOptions module = options.module;
  module.name = options.reference;
  if (module.name == options.module.name &&
      (options.reference_function.empty() || options.reference_function == function)) {
    PrintNote(Cat("the reference is ", function, " in ", module.name, " itself, so the checks ",
                  "cannot show that it is right; --reference-function names another"));
  }
  return Enter(session, common, options, module,
               options.reference_function.empty() ? function : options.reference_function)
      .function;
}

Record Measure(Session& session, const std::vector<Entrant>& entrants, BenchOptions options,
               std::vector<RetValue> arguments, const Point& point, DLDevice device) {
  Record record = {.date = absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone()),
                   .device = ToString(device),
                   .server_version = session.Info().version,
                   .point = point.swept};
  for (const RetValue& argument : arguments) {
    record.arguments.push_back(argument.IsObjectRef<Tensor>() ? argument.TypeName()
                                                              : FormatValue(argument));
  }
  for (const Entrant& entrant : entrants) record.sides.push_back(entrant.side);
  const std::string title = Cat(entrants[0].side.function, point.swept.empty() ? "" : " ",
                                results::PointText(point.swept));
  options.on_progress = [&](const BenchProgress& progress) { ShowProgress(title, progress); };
  if (entrants.size() == 1) {
    record.sides[0].result = session.BenchPacked(entrants[0].function, options, Pack(arguments));
    return record;
  }
  CompareResult result =
      session.ComparePacked(entrants[0].function, entrants[1].function, options, Pack(arguments));
  record.sides[0].result = std::move(result.a);
  record.sides[1].result = std::move(result.b);
  record.comparison = {result.ratio, result.ci, result.verdict, std::move(result.warnings),
                       result.verdict_withheld};
  return record;
}

void Print(ResultFormat format, const std::vector<Record>& records) {
  PrintResult(Render(format, records));
  for (const std::string& warning : results::WarningDigest(records)) {
    PrintNote("warning: " + warning);
  }
}

ExitStatus Gate(const std::vector<Record>& records, double slower) {
  ExitStatus status = kExitDone;
  for (const Record& record : records) {
    const results::Comparison comparison = record.comparison.value_or(results::Comparison());
    const bool trusted = !comparison.verdict_withheld;
    if (trusted && comparison.ci.high < 1 + slower) continue;
    const bool sure = trusted && comparison.ci.low > 1 + slower;
    if (status != kExitSlower) status = sure ? kExitSlower : kExitCannotTell;
    const std::optional<std::string>& server = record.sides[0].server;
    PrintNote(Cat(server ? *server + ": " : "", results::PointText(record.point),
                  record.point.empty() ? "" : ": ", sure ? "B is" : "cannot tell whether B is",
                  " more than ", 100 * slower, "% slower",
                  sure ? "" : "; raise --budget, or use a quieter machine"));
  }
  return status;
}

ResultFormat FormatOf(const std::string& file) {
  if (file.ends_with(".csv")) return ResultFormat::kCsv;
  return file.ends_with(".json") ? ResultFormat::kJson : ResultFormat::kHtml;
}

// Adds the file's name to each label that an earlier file has too, as after.json's would be.
void TellApart(std::vector<Record>& read, const std::vector<Record>& earlier,
               const std::string& file) {
  std::set<std::string> taken;
  for (const Record& record : earlier) {
    if (!record.comparison) taken.insert(results::SideText(record.sides[0]));
  }
  for (Record& record : read) {
    if (record.comparison || !taken.contains(results::SideText(record.sides[0]))) continue;
    record.sides[0].module += Cat(" [", file, "]");
  }
}

}  // namespace

ExitStatus RunTiming(const CommonOptions& common, const TimingOptions& options) {
  const InvocationOptions& invocation = options.invocation;
  const ResultFormat format =
      options.format.value_or(common.json ? ResultFormat::kJson : ResultFormat::kTable);
  if (common.json && format != ResultFormat::kJson) {
    ThrowIfError(BadArgument("--json and --format ask for different things; give one"));
  }
  const Inputs inputs(invocation);
  std::vector<Point> points = Sweep(invocation.dims);
  if (!options.output.empty() && !options.output.ends_with(".json")) {
    ThrowIfError(BadArgument("--save ", options.output, ": results are saved as FILE.json; ",
                             "--format and farcall report give the other forms"));
  }
  const fs::path output = CheckOutput(options.output);
  BenchOptions bench = options.bench;
  ThrowIfError(invocation.tolerance.Validate());
  bench.rtol = invocation.tolerance.rtol;
  bench.atol = invocation.tolerance.atol;
  for (const Argument& expected : ParseArguments(invocation.expected, invocation.seed)) {
    bench.expect.push_back(expected.Local());
  }

  const DLDevice device = DeviceFor(common, options.module.name);
  std::vector<Record> records;
  const auto measure_on = [&](const CommonOptions& where,
                              const std::optional<std::string>& server) {
    Session session = OpenSession(where);
    std::vector<Entrant> entrants = EnterAll(session, common, options);
    for (Entrant& entrant : entrants) entrant.side.server = server;
    if (entrants[0].graph) points = Sweep(WithSavedSizes(invocation.dims, *entrants[0].graph));
    if (!options.reference.empty()) {
      bench.reference = LoadReference(session, common, options, entrants[0].side.function);
    }
    for (const Point& point : points) {
      const absl::Status status = Catch([&] {
        const std::vector<Argument> arguments =
            inputs.For(session, entrants[0].function, point.dims);
        records.push_back(Measure(session, entrants, bench,
                                  SendArguments(session, arguments, device), point, device));
        if (!output.empty()) ThrowIfError(WriteFile(output, results::ToJson(records)));
      });
      ThrowIfError(point.swept.empty() ? status
                                       : WithContext(status, results::PointText(point.swept)));
    }
  };
  absl::Status failure;
  if (!options.all) {
    failure = Catch([&] { measure_on(common, std::nullopt); });
  } else {
    // A device that fails does not stop the others. The last failure is the command's.
    for (const std::string& address : MatchingDevices(common.pool)) {
      const absl::Status status = Catch([&] { measure_on(OnDevice(common, address), address); });
      if (status.ok()) continue;
      if (!failure.ok()) PrintNote(Cat(failure.message()));
      failure = WithContext(status, address);
      if (Interrupted()) break;
    }
  }
  // What was measured is not lost. With --json, stdout is for the one object with the error.
  if (!records.empty() && (failure.ok() || !common.json)) Print(format, records);
  ThrowIfError(failure);
  return options.fail_if_slower ? Gate(records, *options.fail_if_slower) : kExitDone;
}

ExitStatus RunReport(const ReportOptions& options) {
  const fs::path output = CheckOutput(options.output);
  const ResultFormat format = options.format.value_or(FormatOf(options.output));
  const bool is_for_people = format == ResultFormat::kHtml || format == ResultFormat::kTable;
  std::vector<Record> records;
  for (const std::string& file : options.files) {
    const Mapping text = ValueOrThrow(Mapping::OfFile(file));
    if (std::error_code error; fs::equivalent(file, output, error)) {
      ThrowIfError(BadArgument("--save would replace ", file, ", which is one of the inputs"));
    }
    if (text.size() > kLargestResultsFile) {
      ThrowIfError(
          BadArgument(file, ": results may take ", FormatBytes(kLargestResultsFile), " at most"));
    }
    absl::StatusOr<std::vector<Record>> read = results::FromJson(text.view());
    ThrowIfError(WithContext(read.status(), file));
    if (is_for_people) TellApart(*read, records, file);
    std::ranges::move(*read, std::back_inserter(records));
  }
  const std::string text = Render(format, records);
  output.empty() ? PrintResult(text) : ThrowIfError(WriteFile(output, text));
  return kExitDone;
}

}  // namespace farcall::cli
