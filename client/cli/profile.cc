#include "client/cli/profile.h"

#include "client/cli/console.h"
#include "client/cli/output_path.h"
#include "client/cli/own_calls.h"

namespace farcall::cli {
namespace {

// Where "NAME_A:NAME_B" is split. A C++ name has its colons in pairs.
size_t FindLoneColon(const std::string& names) {
  size_t at = names.find(':');
  while (at != std::string::npos && names[at + 1] == ':') at = names.find(':', at + 2);
  return at;
}

// Takes side B out of the words, if there is one. It has the name of its module or none.
std::optional<Implementation> TakeSideB(TimingOptions& timing) {
  std::string& function = timing.job.workload.function;
  std::vector<std::string>& arguments = timing.job.arguments;
  std::optional<Implementation> b;
  std::error_code ignored;
  const bool is_file = function.find_first_of("./") != std::string::npos &&
                       std::filesystem::is_regular_file(function, ignored);
  if (is_file || function.starts_with("device:")) {
    if (arguments.empty()) Refuse("two modules need a FUNCTION after them");
    b = {.module = {std::exchange(function, arguments.front())}};
    arguments.erase(arguments.begin());
  }
  const size_t colon = FindLoneColon(function);
  if (!b && (colon != std::string::npos || !timing.flags_a.empty() || !timing.flags_b.empty())) {
    b = {.module = {timing.job.workload.module.name}};
  }
  if (b) b->function = function.substr(colon + 1);
  function = function.substr(0, colon);
  return b;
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
  std::map<std::filesystem::path, ProfileFormat> outputs;
  for (const auto& [name, kind] : {std::pair(timing.output, ProfileFormat::kJson),
                                   {options.html, ProfileFormat::kHtml},
                                   {options.pprof, ProfileFormat::kPprof}}) {
    if (name.empty() || outputs.emplace(CheckWritable(name), kind).second) continue;
    Refuse("two outputs are both named ", name);
  }

  ProfileOptions profile = options.profile;
  profile.bench = timing.bench;
  profile.bench.on_progress = ShowProfiling;
  Session session = OpenSession(common);
  const std::vector<ProfileResult> results = b ? ProfileBoth(session, a, *b, profile, TerminalRun())
                                               : Profile(session, a, profile, TerminalRun());
  for (const auto& [path, kind] : outputs)
    ThrowIfError(WriteFile(path, FormatProfiles(results, kind)));
  PrintResult(FormatProfiles(results, format));
  std::vector<Record> records;
  records.reserve(results.size());
  for (const ProfileResult& result : results) records.push_back(result.record);
  for (const std::string& warning : WarningsOf(records)) PrintNote("warning: " + warning);
  return kExitDone;
}

}  // namespace farcall::cli
