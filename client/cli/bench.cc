#include "client/cli/bench.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "client/cli/console.h"
#include "client/cli/output_path.h"
#include "client/cli/own_calls.h"
#include "client/cli/pool.h"
#include "client/results/text.h"
#include "client/workload/refuse.h"
#include "common/posix/file.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kSamplingBarWidth = 20;

fs::path CheckOutput(const std::string& name) {
  return name.empty() ? fs::path() : CheckWritable(name);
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

// What is timed: side A with its check, and those that it is compared with.
struct Sides {
  Workload a;
  std::vector<Implementation> others;
  std::vector<Program> programs;  // In place of both.
};

// A list that is shorter than the sides repeats its last item.
template <typename T>
const T& ItemOrLast(const std::vector<T>& list, size_t index) {
  return list[std::min(index, list.size() - 1)];
}

std::vector<Program> ReadPrograms(const CommonOptions& common, const TimingOptions& options) {
  const Workload& job = options.job.workload;
  if (!common.signature.empty() || common.device || !job.inputs.dims.empty() ||
      !job.options.setup.empty() || !options.job.expected.empty() || !options.reference.empty()) {
    Refuse(job.module.name, " is timed as a whole program, so it takes no --signature, --device, ",
           "--dim, --setup, --expect or --reference; farcall run shows what it prints");
  }
  Program a = options.program;
  a.file = job.module.name;
  a.build = job.module.build;
  // Without "--", the parser has taken the arguments for FUNCTION and its ARGs.
  if (!job.function.empty()) {
    a.arguments.insert(a.arguments.begin(), options.job.arguments.begin(),
                       options.job.arguments.end());
    a.arguments.insert(a.arguments.begin(), job.function);
  }
  std::vector<Program> programs = {a};
  if (!options.module_b) return programs;
  programs.emplace_back(a).file = *options.module_b;
  for (const std::string& file : options.further_modules) programs.emplace_back(a).file = file;
  std::ranges::copy(options.flags_a, std::back_inserter(programs[0].build.flags));
  std::ranges::copy(options.flags_b, std::back_inserter(programs[1].build.flags));
  return programs;
}

// The flags for building are for every module, and --cflags-a and --cflags-b add to them.
Sides ReadSides(const CommonOptions& common, const TimingOptions& options) {
  const Workload& job = options.job.workload;
  if (options.names_programs || IsProgram(job.module.name)) {
    return {.programs = ReadPrograms(common, options)};
  }
  if (job.function.empty()) {
    Refuse("FUNCTION is required; to time ", job.module.name,
           " as a whole program, write -- after it");
  }
  if (!options.program.send.empty() || !options.program.environment.empty()) {
    Refuse("--send and --env are for whole programs");
  }
  Sides sides = {MakeWorkload(common, options.job)};
  Workload& a = sides.a;
  a.check.reference = ReferenceOf(options, a);
  if (!options.module_b) return sides;
  std::vector<std::string> modules = {a.module.name, *options.module_b};
  std::ranges::copy(options.further_modules, std::back_inserter(modules));
  const std::vector<std::string> functions = absl::StrSplit(a.function, ':');
  const std::vector<DLDevice>& devices = options.side_devices;
  if (!devices.empty() && a.device) Refuse("--device and --side-devices both say where; give one");
  for (size_t i = 1; i < std::max({modules.size(), functions.size(), devices.size()}); ++i) {
    sides.others.push_back({{ItemOrLast(modules, i), a.module.build}, ItemOrLast(functions, i)});
    if (!devices.empty()) sides.others.back().device = ItemOrLast(devices, i);
  }
  a.function = functions.front();
  if (!devices.empty()) a.device = devices.front();
  std::ranges::copy(options.flags_a, std::back_inserter(a.module.build.flags));
  std::ranges::copy(options.flags_b, std::back_inserter(sides.others[0].module.build.flags));
  ApplyToSides(options.side_a, options.side_b, a, sides.others);
  return sides;
}

// Gives `keep` each record as soon as it is measured.
void Measure(const CommonOptions& where, const Sides& sides, BenchOptions options,
             const std::function<void(const Record&)>& keep) {
  std::string title;
  RunOptions run = TerminalRun();
  run.on_start = [&](const Record& record) {
    title = Cat(record.sides[0].function, record.point.empty() ? "" : " ",
                results::PointText(record.point));
  };
  run.on_record = keep;
  options.on_progress = [&](const BenchProgress& progress) { ShowProgress(title, progress); };
  Session session = OpenSession(where);
  if (sides.programs.empty()) {
    sides.others.empty() ? Bench(session, sides.a, options, run)
                         : CompareAll(session, sides.a, sides.others, options, run);
    return;
  }
  title = sides.programs[0].file.filename();
  if (sides.programs.size() == 1) return keep(BenchProgram(session, sides.programs[0], options));
  std::ranges::for_each(ComparePrograms(session, sides.programs, options), keep);
}

ExitStatus RunGate(const std::vector<Record>& records, double fraction) {
  const GateResult gate = Gate(records, fraction);
  for (const std::string& reason : gate.reasons) PrintNote(reason);
  if (gate.passed()) return kExitDone;
  return gate.status == GateResult::Status::kSlower ? kExitSlower : kExitCannotTell;
}

}  // namespace

std::optional<Implementation> ReferenceOf(const TimingOptions& options, const Workload& job) {
  if (options.reference.empty()) return std::nullopt;
  Implementation reference = {{options.reference, job.module.build}, options.reference_function};
  ApplyToReference(options.reference_side, reference);
  return reference;
}

ExitStatus RunTiming(const CommonOptions& common, const TimingOptions& options) {
  const ResultFormat format =
      options.format.value_or(common.json ? ResultFormat::kJson : ResultFormat::kTable);
  if (common.json && format != ResultFormat::kJson) {
    Refuse("--json and --format ask for different things; give one");
  }
  const Sides sides = ReadSides(common, options);
  if (!options.output.empty() && ResultFormatOf(options.output) != ResultFormat::kJson) {
    Refuse("--save ", options.output, ": results are saved as FILE.json; ",
           "--format and farcall report give the other forms");
  }
  const fs::path output = CheckOutput(options.output);

  std::vector<Record> records;
  const auto measure_on = [&](const CommonOptions& where,
                              const std::optional<std::string>& server) {
    return Catch([&] {
      Measure(where, sides, options.bench, [&](const Record& record) {
        for (RecordSide& side : records.emplace_back(record).sides) side.server = server;
        if (output.empty()) return;
        ThrowIfError(WriteFile(output, FormatResults(records, ResultFormat::kJson)));
      });
    });
  };
  absl::Status failure;
  if (!options.all) {
    failure = measure_on(common, std::nullopt);
  } else {
    // A device that fails does not stop the others. The last failure is the command's.
    for (const std::string& address : MatchingDevices(common.pool)) {
      const absl::Status status = measure_on(OnDevice(common, address), address);
      if (status.ok()) continue;
      if (!failure.ok()) PrintNote(Cat(failure.message()));
      failure = WithContext(status, address);
      if (Interrupted()) break;
    }
  }
  // What was measured is not lost. With --json, stdout is for the one object with the error.
  if (!records.empty() && (failure.ok() || !common.json)) {
    PrintResult(FormatResults(records, format));
    for (const std::string& warning : WarningsOf(records)) PrintNote("warning: " + warning);
  }
  ThrowIfError(failure);
  return options.bench.gate ? RunGate(records, *options.bench.gate) : kExitDone;
}

ExitStatus RunReport(const ReportOptions& options) {
  const fs::path output = CheckOutput(options.output);
  for (const std::string& file : options.files) {
    if (std::error_code error; fs::equivalent(file, output, error)) {
      Refuse("--save would replace ", file, ", which is one of the inputs");
    }
  }
  const std::string text = Report({options.files.begin(), options.files.end()},
                                  options.format.value_or(ResultFormatOf(options.output)));
  output.empty() ? PrintResult(text) : ThrowIfError(WriteFile(output, text));
  return kExitDone;
}

}  // namespace farcall::cli
