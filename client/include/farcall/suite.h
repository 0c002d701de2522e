// Runs a list of benchmarks, and says whether any has become slower. docs/suites.md is the guide.
//
//   const farcall::SuiteResult result = farcall::RunSuite(
//       session, farcall::ReadSuite("bench.toml"), {.against = "main", .fail_if_slower = 0.03});
//   std::cout << farcall::FormatSuite(result);
//   return result.passed() ? 0 : 1;
//
// A benchmark that fails is a row of the result. Any other failure is thrown as a farcall::Error.
// Any thread may call these functions.
#ifndef FARCALL_SUITE_H_
#define FARCALL_SUITE_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/workload.h"

namespace farcall {

struct SuiteBenchmark {
  std::string name;
  Workload workload;  // Each point of its sweep is a row of its own, such as "conv/n=1024".
  BenchOptions options;
};

struct Suite {
  std::string name;
  // A folder of the repository that SuiteOptions::against refers to. By default, the working
  // folder.
  std::filesystem::path folder;
  // Commands that make the files that git does not have, such as a library. They run only in the
  // copy of the earlier revision, in that copy's `folder`.
  std::vector<std::vector<std::string>> build;
  std::vector<SuiteBenchmark> benchmarks;
};

// Reads a TOML file, and the files of arguments and signatures that it names.
FARCALL_API Suite ReadSuite(const std::filesystem::path& file);

struct SuiteRow {
  // From the best to the worst.
  enum class Status {
    kPassed,
    kNew,         // The revision or the baseline does not have it.
    kCannotTell,  // Its interval spans the gate, or the earlier side could not be run.
    kSlower,      // By more than the gate.
    kFailed,      // It did not compile, crashed, timed out or was wrong.
  };

  std::string name;
  Status status = Status::kPassed;
  std::string message;  // Why it is not kPassed.
  std::string device;   // What the device is. A baseline must be from the same kind.
  // Unless it failed. In a comparison, side A is the earlier one.
  std::optional<Record> record;
  std::string inputs;  // Stands for the contents of its arguments, which a baseline must share too.
};

struct SuiteProgress {
  size_t done = 0;
  size_t total = 0;
  std::string name;  // Of the row that is being run. It is empty while a revision is fetched.
};

struct SuiteOptions {
  // A git revision. It is built in a temporary folder, and timed by turns with the working tree.
  std::string against;
  // In place of that: the JSON of an earlier run, on the same kind of device.
  std::filesystem::path baseline;
  // The gate, as a fraction such as 0.03. It needs one of those two.
  std::optional<double> fail_if_slower;
  // The names of the benchmarks or rows to run. By default, all are.
  std::vector<std::string> only;

  // These run on the calling thread, and an exception from one ends the run.
  std::function<void(const SuiteProgress&)> on_progress;
  std::function<void(const SuiteRow&)> on_row;
};

struct FARCALL_API SuiteResult {
  // The worst of the rows'. With no gate, only kFailed is worse than kPassed.
  SuiteRow::Status status() const;
  bool passed() const { return status() == SuiteRow::Status::kPassed; }

  std::string name;
  std::string against;  // What it was compared with, if anything: "main (3fa2c19)".
  std::optional<double> fail_if_slower;
  std::vector<SuiteRow> rows;
};

// Throws for what is wrong and can be seen without a server. RunSuite does this first.
FARCALL_API void Validate(const Suite& suite, const SuiteOptions& options);

// The chance that any interval misses its true ratio is 1% for the whole suite. It never writes to
// the working tree or the repository.
FARCALL_API SuiteResult RunSuite(Session& session, const Suite& suite,
                                 const SuiteOptions& options = {});

enum class SuiteFormat { kTable, kJson, kMarkdown, kJunit, kHtml };

// "table", "json", "markdown", "junit" or "html".
FARCALL_API SuiteFormat ParseSuiteFormat(std::string_view name);
// The format that a file's name implies: it ends in .txt, .json, .md, .xml or .html.
FARCALL_API SuiteFormat SuiteFormatOf(const std::filesystem::path& file);
FARCALL_API std::string FormatSuite(const SuiteResult& result,
                                    SuiteFormat format = SuiteFormat::kTable);

// The spellings in JSON.
constexpr std::string_view ToString(SuiteRow::Status status) {
  constexpr std::string_view kNames[] = {"passed", "new", "cannot_tell", "slower", "failed"};
  return kNames[static_cast<int>(status)];
}

}  // namespace farcall

#endif  // FARCALL_SUITE_H_
