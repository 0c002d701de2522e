// The results of timing a workload: their formats, their files, and the gate against regressions.
//
//   std::vector<farcall::Record> records =
//       farcall::Compare(session, conv, {.module = {"new.c"}}, {.gate = 0.03});
//   std::cout << farcall::FormatResults(records);
//   return farcall::Gate(records, 0.03).passed() ? 0 : 1;
//
// These are plain values, and need no session. Failure is thrown as a farcall::Error. Any thread
// may call these functions. docs/benchmarking.md describes the formats.
#ifndef FARCALL_RESULTS_H_
#define FARCALL_RESULTS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/bench.h"

namespace farcall {

// One function that was timed.
struct RecordSide {
  std::string module;
  std::string function;
  std::string cflags;                              // The compiler flags that the user gave.
  std::string controls;                            // The flags that change what is measured.
  std::vector<std::vector<std::string>> commands;  // Those that built the module.
  BenchResult result;                              // It has at least one sample.
  std::optional<std::string> server;  // Its address, if the run was on each device of a pool.
  std::string compiler;               // Its name and version. Empty if that is not known.
};

// What side B is, next to side A. The fields are those of CompareResult.
struct Comparison {
  double ratio = 0;
  Interval ci;
  Verdict verdict = Verdict::kInconclusive;
  std::vector<std::string> warnings;
  bool verdict_withheld = false;  // The machine was too noisy to trust `ci`.
  double margin = 0.01;
  double confidence = 0.99;
};

// One benchmark or comparison, at one point of a sweep, with what it was of.
struct Record {
  std::string date;  // ISO 8601, in UTC.
  std::string device;
  std::string server_version;
  std::vector<std::string> arguments;
  std::map<std::string, int64_t> point;  // The dimensions that a sweep varies.
  std::vector<RecordSide> sides;         // Two if there is a comparison, and else one.
  std::optional<Comparison> comparison;
};

enum class ResultFormat { kTable, kJson, kCsv, kGoogleBenchmark, kHtml };

// "table", "json", "csv", "google-benchmark" or "html".
FARCALL_API ResultFormat ParseResultFormat(std::string_view name);
// The format that a file's name implies: JSON for .json, CSV for .csv, and else HTML.
FARCALL_API ResultFormat ResultFormatOf(const std::filesystem::path& file);

// There must be at least one record.
FARCALL_API std::string FormatResults(std::span<const Record> records,
                                      ResultFormat format = ResultFormat::kTable);
// The records' warnings, for people. Of those that differ only in their figures, the first is kept.
FARCALL_API std::vector<std::string> WarningsOf(std::span<const Record> records);

// Writes in the format that the name implies. The file is replaced whole or not at all.
FARCALL_API void SaveResults(const std::filesystem::path& file, std::span<const Record> records);
// Both read the JSON format, of this release or an earlier one.
FARCALL_API std::vector<Record> ReadResults(const std::filesystem::path& file);
FARCALL_API std::vector<Record> ParseResults(std::string_view json);

// The records of several JSON files as one document. In a table or a page, functions that have the
// same label are told apart by their files' names.
FARCALL_API std::string Report(const std::vector<std::filesystem::path>& files,
                               ResultFormat format = ResultFormat::kHtml);

struct GateResult {
  enum class Status { kPassed, kSlower, kCannotTell };

  bool passed() const { return status == Status::kPassed; }

  Status status = Status::kPassed;  // The worst of the records'. kSlower is worse than kCannotTell.
  std::vector<std::string> reasons;  // One line for each record that did not pass.
};

// Passes only if every comparison shows that B is not slower than A by more than `fraction`.
// Give the comparisons the same fraction as BenchOptions::gate, or they may stop before they can.
FARCALL_API GateResult Gate(std::span<const Record> records, double fraction);

}  // namespace farcall

#endif  // FARCALL_RESULTS_H_
