// Results as CSV, with a row for each side.
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/results/record.h"

namespace farcall::results {

// A spreadsheet runs a cell that begins like a formula, quoted or not.
std::string CsvText(std::string text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos &&
      std::string_view("=+-@").find(text[first]) != std::string::npos) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  return Cat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string CsvNumber(std::optional<double> number) {
  return number ? absl::StrFormat("%.9g", *number) : "";
}

std::string ToCsv(std::span<const Record> records) {
  std::map<std::string, int64_t> columns;
  for (const Record& record : records) columns.merge(SizesOf(record));
  std::string text = "module,function,cflags,controls,side,";
  const bool has_servers = std::ranges::any_of(
      records, [](const Record& record) { return record.sides[0].server.has_value(); });
  if (has_servers) text += "server,";
  for (const auto& [name, size] : columns) text += CsvText("dim_" + name) + ",";
  text +=
      "median_ns,ci_low_ns,ci_high_ns,mean_ns,min_ns,max_ns,iqr_ns,outliers,samples,number,checks,"
      "stop_reason,gflops,gbytes_per_s,ratio,ratio_low,ratio_high,verdict,cpu,accelerator,runtime,"
      "threads,date,"
      "warnings,net_mean_ns,compiler\r\n";
  for (const Record& record : records) {
    const std::map<std::string, int64_t> sizes = SizesOf(record);
    for (const RecordSide& side : record.sides) {
      const BenchResult& r = side.result;
      const bool is_b = &side != record.sides.data();
      std::vector<std::string> row = {CsvText(side.module), CsvText(side.function),
                                      CsvText(side.cflags), CsvText(side.controls),
                                      is_b                ? "B"
                                      : record.comparison ? "A"
                                                          : ""};
      if (has_servers) row.push_back(CsvText(side.server.value_or("")));
      for (const auto& [name, size] : columns) {
        row.push_back(sizes.contains(name) ? Cat(sizes.at(name)) : "");
      }
      for (const double time :
           {r.median_ns, r.ci_ns.low, r.ci_ns.high, r.mean_ns, r.min_ns, r.max_ns, r.iqr_ns}) {
        row.push_back(CsvNumber(time));
      }
      row.insert(row.end(),
                 {Cat(r.outliers), Cat(r.samples_ns.size()), Cat(r.number), Cat(r.checks),
                  Cat(ToString(r.stop_reason)), CsvNumber(r.gflops), CsvNumber(r.gbytes_per_s)});
      if (const auto& c = record.comparison; c && is_b) {
        row.insert(row.end(), {CsvNumber(c->ratio), CsvNumber(c->ci.low), CsvNumber(c->ci.high),
                               Cat(ToString(c->verdict))});
      } else {
        row.resize(row.size() + 4);
      }
      std::vector<std::string> warnings = r.warnings;
      if (const auto& c = record.comparison; c && is_b) {
        warnings.insert(warnings.begin(), c->warnings.begin(), c->warnings.end());
      }
      row.insert(row.end(),
                 {CsvText(r.conditions.cpu), CsvText(r.conditions.accelerator.value_or("")),
                  CsvText(r.conditions.runtime.value_or("")), CsvNumber(r.conditions.threads),
                  CsvText(record.date), CsvText(absl::StrJoin(warnings, " | ")),
                  CsvNumber(r.net_mean_ns), CsvText(side.compiler)});
      text += absl::StrJoin(row, ",") + "\r\n";
    }
  }
  return text;
}

}  // namespace farcall::results
