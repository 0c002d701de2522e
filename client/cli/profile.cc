#include "client/cli/profile.h"

#include "client/cli/console.h"
#include "client/cli/output_path.h"
#include "client/cli/own_calls.h"
#include "client/compile/compile.h"

namespace farcall::cli {
namespace {

// Where "NAME_A:NAME_B" is split. A C++ name has its colons in pairs.
size_t FindLoneColon(const std::string& names) {
  size_t at = names.find(':');
  while (at != std::string::npos && names[at + 1] == ':') at = names.find(':', at + 2);
  return at;
}

// A function's name may have a dot too, as in "testing.echo".
bool NamesModule(const std::string& word) {
  std::error_code ignored;
  return word.starts_with("device:") || word.ends_with(".so") || compile::NeedsBuilding(word) ||
         (word.find_first_of("./") != std::string::npos &&
          std::filesystem::is_regular_file(word, ignored));
}

bool IsGiven(const SideOptions& side) {
  return side.signature || !side.arguments.empty() || !side.headers.empty() ||
         !side.setup.empty() || !side.teardown.empty();
}

// Takes side B out of the words, if there is one. It has the name of its module or none.
std::optional<Implementation> TakeSideB(TimingOptions& timing) {
  std::string& function = timing.job.workload.function;
  std::vector<std::string>& arguments = timing.job.arguments;
  std::optional<Implementation> b;
  if (NamesModule(function)) {
    if (arguments.empty()) Refuse("two modules need a FUNCTION after them");
    b = {.module = {std::exchange(function, arguments.front())}};
    arguments.erase(arguments.begin());
  }
  const size_t colon = FindLoneColon(function);
  if (!b && (colon != std::string::npos || !timing.flags_a.empty() || !timing.flags_b.empty() ||
             IsGiven(timing.side_a) || IsGiven(timing.side_b))) {
    b = {.module = {timing.job.workload.module.name}};
  }
  if (b) b->function = function.substr(colon + 1);
  function = function.substr(0, colon);
  if (b && (NamesModule(function) || FindLoneColon(b->function) != std::string::npos)) {
    Refuse("a profile has two sides at most");
  }
  return b;
}

std::map<std::filesystem::path, ProfileFormat> CheckOutputs(const ProfilingOptions& options) {
  const std::string& saved = options.timing.output;
  if (!saved.empty() && ResultFormatOf(saved) != ResultFormat::kJson) {
    Refuse("--save ", saved, ": a profile is saved as FILE.json; ",
           "--html and --pprof give the other forms");
  }
  std::map<std::filesystem::path, ProfileFormat> outputs;
  for (const auto& [name, kind] : {std::pair(saved, ProfileFormat::kJson),
                                   {options.html, ProfileFormat::kHtml},
                                   {options.pprof, ProfileFormat::kPprof}}) {
    if (name.empty() || outputs.emplace(CheckWritable(name), kind).second) continue;
    Refuse("two outputs are both named ", name);
  }
  return outputs;
}

void PrintProfiles(const std::vector<ProfileResult>& results, ProfileFormat format) {
  PrintResult(FormatProfiles(results, format));
  std::vector<Record> records;
  records.reserve(results.size());
  for (const ProfileResult& result : results) records.push_back(result.record);
  for (const std::string& warning : WarningsOf(records)) PrintNote("warning: " + warning);
}

void ShowProfiling(const BenchProgress& progress) {
  if (progress.phase == BenchProgress::Phase::kQueued) return ShowStatus("waiting for the device");
  // The benchmark's own reports count their samples.
  const bool is_timing =
      progress.phase == BenchProgress::Phase::kWarmingUp || progress.samples != 0;
  ShowStatus(is_timing ? "timing"
                       : Cat("profiling: ", static_cast<int>(100 * progress.fraction), "%"));
}

}  // namespace

ExitStatus RunProfile(const CommonOptions& common, const ProfilingOptions& options) {
  const ProfileFormat format =
      options.format.value_or(common.json ? ProfileFormat::kJson : ProfileFormat::kTable);
  if (common.json && format != ProfileFormat::kJson) {
    Refuse("--json and --format ask for different things; give one");
  }
  if (format == ProfileFormat::kPprof) Refuse("pprof's format is no text; give --pprof FILE");
  TimingOptions timing = options.timing;
  std::optional<Implementation> b = TakeSideB(timing);
  Workload a = MakeWorkload(common, timing.job);
  a.check.reference = ReferenceOf(timing, a);
  if (b) {
    b->module.build = a.module.build;
    std::ranges::copy(timing.flags_a, std::back_inserter(a.module.build.flags));
    std::ranges::copy(timing.flags_b, std::back_inserter(b->module.build.flags));
    ApplyToSides(timing.side_a, timing.side_b, a, {&*b, 1});
  }
  const std::map<std::filesystem::path, ProfileFormat> outputs = CheckOutputs(options);

  ProfileOptions profile = options.profile;
  profile.bench = timing.bench;
  profile.bench.on_progress = ShowProfiling;
  std::vector<ProfileResult> results;
  profile.on_result = [&](const ProfileResult& result) {
    results.push_back(result);
    for (const auto& [path, kind] : outputs) {
      ThrowIfError(WriteFile(path, FormatProfiles(results, kind)));
    }
  };
  const absl::Status failure = Catch([&] {
    Session session = OpenSession(common);
    b ? ProfileBoth(session, a, *b, profile, TerminalRun())
      : Profile(session, a, profile, TerminalRun());
  });
  // What was measured is not lost. With --json, stdout is for the one object with the error.
  if (!results.empty() && (failure.ok() || !common.json)) PrintProfiles(results, format);
  ThrowIfError(failure);
  return kExitDone;
}

}  // namespace farcall::cli
