#include "client/cli/tune.h"

#include "client/cli/console.h"
#include "client/cli/output_path.h"
#include "client/cli/pool.h"
#include "client/results/text.h"

namespace farcall::cli {
namespace {

std::string BestText(const TuneCandidate& best) {
  std::string text = Cat(results::TimeText(*best.median_ns), " with");
  for (const auto& [name, value] : best.defines) text += Cat(" ", name, "=", value);
  return text;
}

void ShowTuning(const TuneProgress& progress) {
  std::string text =
      Cat("tried ", progress.tried, progress.total ? Cat(" of ", *progress.total) : "");
  if (progress.phase == TuneProgress::Phase::kFinal) {
    return ShowStatus(Cat(text, ", timing ", progress.finalists, " finalists"));
  }
  text += progress.phase == TuneProgress::Phase::kCompiling ? ", compiling" : ", measuring";
  if (progress.best) text += Cat("; best ", BestText(*progress.best));
  ShowStatus(text);
}

TuneResult TuneWhereAsked(const CommonOptions& common, const Workload& job,
                          const TuneOptions& options) {
  if (!common.pool.name.empty()) {
    return Tune(Pool(common.pool.name, common.pool.options), job, options, RequestOf(common.pool),
                SessionOptionsOf(common));
  }
  Session session = OpenSession(common);
  return Tune(session, job, options);
}

}  // namespace

ExitStatus RunTuning(const CommonOptions& common, const TuningOptions& options) {
  const TimingOptions& timing = options.timing;
  const ResultFormat format =
      timing.format.value_or(common.json ? ResultFormat::kJson : ResultFormat::kTable);
  if (common.json && format != ResultFormat::kJson) {
    Refuse("--json and --format ask for different things; give one");
  }
  FormatTuning({}, format);  // Throws for a format that tuning does not have.

  Workload job = ReadWorkload(common, timing.job);
  job.check.reference = ReferenceOf(timing, job);
  TuneOptions tune = options.tune;
  tune.bench = timing.bench;
  TuneProgress latest;
  tune.on_progress = [&latest](const TuneProgress& progress) { ShowTuning(latest = progress); };
  tune.name_flags = true;
  Validate(job, tune);
  std::filesystem::path output;
  if (!timing.output.empty()) output = CheckWritable(timing.output);
  if (!tune.store.empty() && CheckWritable(tune.store.string()) == output) {
    Refuse("--save would replace the store, ", tune.store.string());
  }

  const absl::StatusOr<TuneResult> outcome =
      Catch([&] { return TuneWhereAsked(common, job, tune); });
  if (!outcome.ok() && latest.best) {
    PrintNote(results::Printable(Cat(
        "of ", latest.tried, " candidates so far, the quickest took ", BestText(*latest.best),
        tune.store.empty() ? "; with --store, a run can be resumed" : "; run it again to resume")));
  }
  ThrowIfError(outcome.status());
  const TuneResult& result = *outcome;
  PrintResult(FormatTuning(result, format));
  for (const std::string& warning : result.warnings) PrintNote("warning: " + warning);
  if (!output.empty()) {
    ThrowIfError(WriteFile(output, FormatTuning(result, ResultFormatOf(timing.output))));
  }
  return result.best() != nullptr ? kExitDone : kExitFunctionFailed;
}

}  // namespace farcall::cli
