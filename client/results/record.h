// A finished benchmark or comparison, with what it was of, and the forms in which it is written.
#ifndef FARCALL_CLIENT_RESULTS_RECORD_H_
#define FARCALL_CLIENT_RESULTS_RECORD_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/value/status.h"
#include "farcall/bench.h"

namespace farcall::results {

struct Side {
  std::string module;
  std::string function;
  std::string cflags;                              // The compiler flags that the user gave.
  std::string controls;                            // The flags that change what is measured.
  std::vector<std::vector<std::string>> commands;  // Those that built the module.
  BenchResult result;                              // It has at least one sample.
  std::optional<std::string> server;  // Its address, if the run was on each device of a pool.
};

struct Comparison {
  double ratio = 0;
  Interval ci;
  Verdict verdict = Verdict::kInconclusive;
  std::vector<std::string> warnings;
  bool verdict_withheld = false;  // The machine was too noisy to trust `ci`.
};

struct Record {
  std::string date;  // ISO 8601, in UTC.
  std::string device;
  std::string server_version;
  std::vector<std::string> arguments;
  std::map<std::string, int64_t> point;  // The dimensions that a sweep varies.
  std::vector<Side> sides;               // Two if there is a comparison, and else one.
  std::optional<Comparison> comparison;
};

// The dimensions of the signature, and any others that were swept.
inline std::map<std::string, int64_t> SizesOf(const Record& record) {
  std::map<std::string, int64_t> sizes = record.sides[0].result.dimensions;
  sizes.insert(record.point.begin(), record.point.end());
  return sizes;
}

// Each of these needs at least one record. docs/benchmarking.md describes the formats.
std::string ToTable(std::span<const Record> records);
std::string ToJson(std::span<const Record> records);
std::string ToCsv(std::span<const Record> records);
std::string ToGoogleBenchmark(std::span<const Record> records);
std::string ToHtml(std::span<const Record> records);

// Reads what ToJson wrote.
absl::StatusOr<std::vector<Record>> FromJson(std::string_view text);

}  // namespace farcall::results

#endif  // FARCALL_CLIENT_RESULTS_RECORD_H_
