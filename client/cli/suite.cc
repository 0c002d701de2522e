#include "client/cli/suite.h"

#include <algorithm>

#include "client/cli/console.h"
#include "client/cli/output_path.h"
#include "client/results/text.h"

namespace farcall::cli {

ExitStatus RunSuiteFile(const CommonOptions& common, const SuiteFlags& flags) {
  const SuiteFormat format =
      flags.format.value_or(common.json ? SuiteFormat::kJson : SuiteFormat::kTable);
  if (common.json && format != SuiteFormat::kJson) {
    Refuse("--json and --format ask for different things; give one");
  }
  if (!common.signature.empty()) Refuse("a suite's signatures are given in its file");
  Suite suite = ReadSuite(flags.file);
  for (SuiteBenchmark& benchmark : suite.benchmarks) {
    if (!benchmark.workload.device) benchmark.workload.device = common.device;
  }
  SuiteOptions options = flags.options;
  options.on_progress = [&](const SuiteProgress& progress) {
    ShowStatus(results::Printable(
        progress.name.empty()
            ? Cat("building ", options.against)
            : Cat(progress.done + 1, " of ", progress.total, ": ", progress.name)));
  };
  SuiteResult so_far = {suite.name, options.against + options.baseline.string()};
  options.on_row = [&so_far](const SuiteRow& row) { so_far.rows.push_back(row); };
  Validate(suite, options);
  std::map<std::filesystem::path, SuiteFormat> outputs;
  for (const std::string& name : flags.outputs) {
    outputs[CheckWritable(name)] = SuiteFormatOf(name);
    if (std::error_code error; std::filesystem::equivalent(name, options.baseline, error)) {
      Refuse("--save would replace the baseline, ", name, ", even with slower times");
    }
  }

  Session session = OpenSession(common);
  const absl::StatusOr<SuiteResult> outcome =
      Catch([&] { return RunSuite(session, suite, options); });
  // Only to stderr, since a part must not pass for the whole or replace an earlier report.
  if (!outcome.ok() && !so_far.rows.empty())
    PrintMessage(Cat("Before it stopped:\n", FormatSuite(so_far)));
  ThrowIfError(outcome.status());
  const SuiteResult& result = *outcome;
  PrintResult(FormatSuite(result, format));
  for (const auto& [path, kind] : outputs) ThrowIfError(WriteFile(path, FormatSuite(result, kind)));
  for (const SuiteRow& row : result.rows) {
    if (!row.record) continue;
    for (const std::string& warning : WarningsOf({&*row.record, 1})) {
      PrintNote(results::Printable(Cat("warning: ", row.name, ": ", warning)));
    }
  }
  if (result.fail_if_slower && std::ranges::all_of(result.rows, [](const SuiteRow& row) {
        return row.status == SuiteRow::Status::kNew;
      })) {
    PrintNote("warning: every benchmark is new, so the gate has compared nothing");
  }
  if (result.passed()) return kExitDone;
  if (result.status() == SuiteRow::Status::kFailed) return kExitFunctionFailed;
  return result.status() == SuiteRow::Status::kSlower ? kExitSlower : kExitCannotTell;
}

}  // namespace farcall::cli
