#include "client/cli/suite.h"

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
  Validate(suite, options);
  std::map<std::filesystem::path, SuiteFormat> outputs;
  for (const std::string& name : flags.outputs) {
    outputs[CheckWritable(name)] = SuiteFormatOf(name);
    if (std::error_code error; std::filesystem::equivalent(name, options.baseline, error)) {
      Refuse("--save would replace the baseline, ", name, ", even with slower times");
    }
  }

  Session session = OpenSession(common);
  const SuiteResult result = RunSuite(session, suite, options);
  PrintResult(FormatSuite(result, format));
  for (const auto& [path, kind] : outputs) ThrowIfError(WriteFile(path, FormatSuite(result, kind)));
  for (const SuiteRow& row : result.rows) {
    if (!row.record) continue;
    for (const std::string& warning : WarningsOf({&*row.record, 1})) {
      PrintNote(results::Printable(Cat("warning: ", row.name, ": ", warning)));
    }
  }
  if (result.passed()) return kExitDone;
  if (result.status() == SuiteRow::Status::kFailed) return kExitFunctionFailed;
  return result.status() == SuiteRow::Status::kSlower ? kExitSlower : kExitCannotTell;
}

}  // namespace farcall::cli
