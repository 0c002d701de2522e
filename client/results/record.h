// The writers and the reader behind farcall/results.h. Any thread may call them.
#ifndef FARCALL_CLIENT_RESULTS_RECORD_H_
#define FARCALL_CLIENT_RESULTS_RECORD_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/value/status.h"
#include "farcall/results.h"

namespace farcall::results {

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
// The same, to be a part of another page.
std::string ToHtmlBody(std::span<const Record> records);

// One cell of CSV.
std::string CsvText(std::string text);
std::string CsvNumber(std::optional<double> number);

// The number, string or bool at a place in the record's JSON, such as "b/median_ns".
absl::StatusOr<RetValue> FieldOf(const Record& record, std::string_view key);

// Reads what ToJson wrote.
absl::StatusOr<std::vector<Record>> FromJson(std::string_view text);

}  // namespace farcall::results

#endif  // FARCALL_CLIENT_RESULTS_RECORD_H_
