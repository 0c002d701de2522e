// What text.h declares, and the two plain forms: the terminal's table and CSV.
#include "client/results/text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/stats/summary.h"

namespace farcall::results {
namespace {

using Row = std::vector<std::string>;

constexpr int kTerminalBins = 32;

std::string FourDigits(double number) {
  return absl::StrFormat("%.*f",
                         number < 10     ? 3
                         : number < 100  ? 2
                         : number < 1000 ? 1
                                         : 0,
                         number);
}

std::string Percent(double part, double whole = 1) {
  return absl::StrFormat("%.1f%%", whole > 0 ? 100 * part / whole : 0);
}

std::string Count(uint64_t count, std::string_view noun) {
  return Cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Margin(const BenchResult& result) {
  const double median = result.median_ns;
  return "±" + Percent(std::max(median - result.ci_ns.low, result.ci_ns.high - median), median);
}

std::string Rates(const BenchResult& result) {
  Row rates;
  if (result.gflops) rates.push_back(FourDigits(*result.gflops) + " GFLOP/s");
  if (result.gbytes_per_s) rates.push_back(FourDigits(*result.gbytes_per_s) + " GB/s");
  return absl::StrJoin(rates, ", ");
}

std::string_view StopText(StopReason reason) {
  constexpr std::string_view kTexts[] = {"stopped when precise enough", "stopped at the budget",
                                         "as many as asked", "stopped at the limit on samples"};
  return kTexts[static_cast<int>(reason)];
}

std::string MachineText(const Conditions& now) {
  Row parts = {now.cpu};
  if (now.emulated) parts.emplace_back("emulated");
  if (now.frequency_hz) parts.push_back(absl::StrFormat("%.2f GHz", *now.frequency_hz / 1e9));
  if (now.governor) parts.push_back(*now.governor + " governor");
  if (now.temperature_c) parts.push_back(absl::StrFormat("%.0f °C", *now.temperature_c));
  return absl::StrJoin(parts, ", ");
}

std::string NoiseText(const Conditions& now) {
  Row parts;
  if (now.wait_fraction) parts.push_back(Percent(*now.wait_fraction) + " waiting for a CPU");
  if (now.steal_fraction) parts.push_back(Percent(*now.steal_fraction) + " steal");
  if (now.context_switches) parts.push_back(Count(*now.context_switches, "preemption"));
  return absl::StrJoin(parts, ", ");
}

// A name from a file or a server must not be able to steer the terminal.
std::string Printable(std::string text) {
  std::replace_if(text.begin(), text.end(), absl::ascii_iscntrl, '?');
  return text;
}

size_t Width(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Aligned(const std::vector<Row>& rows, std::string_view indent) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line += Printable(row[i]) + std::string(widths[i] - Width(row[i]) + 2, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + "\n";
  }
  return text;
}

std::string Bars(const BenchResult& result, Interval range, int bins) {
  constexpr std::string_view kBars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<int> counts = Histogram(result.samples_ns, range, bins);
  const int tallest = *std::max_element(counts.begin(), counts.end());
  std::string bars;
  for (const int count : counts) bars += kBars[(8 * count + tallest - 1) / tallest];
  return bars;
}

std::string Detail(const Record& record) {
  const Interval range = DrawnRange(record.sides);
  std::string text;
  for (const Side& side : record.sides) {
    std::vector<Row> rows;
    for (auto& [label, fact] : Facts(side.result)) rows.push_back({label, fact});
    rows.insert(rows.begin() + 1,
                {"", Cat(TimeText(range.low), " ▕", Bars(side.result, range, kTerminalBins), "▏ ",
                         TimeText(range.high))});
    if (record.comparison) text += text.empty() ? "A: " : "B: ";
    text += Printable(SideText(side)) + "\n" + Aligned(rows, "  ");
  }
  return record.comparison ? Cat(text, "\n", VerdictText(*record.comparison), "\n") : text;
}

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

}  // namespace

std::string TimeText(double ns) {
  for (const char* unit : {" ns", " µs", " ms"}) {
    if (ns < 999.95) return FourDigits(ns) + unit;
    ns /= 1000;
  }
  return FourDigits(ns) + " s";
}

std::string PointText(const std::map<std::string, int64_t>& point) {
  return absl::StrJoin(point, " ", absl::PairFormatter("="));
}

std::string SideText(const Side& side) {
  return Cat(side.function, " in ", side.module,
             side.flags.empty() ? "" : Cat(" (", side.flags, ")"));
}

std::string VerdictText(const Comparison& comparison) {
  constexpr const char* kTexts[] = {"Inconclusive", "B is the same as A", "B is faster",
                                    "B is slower"};
  return absl::StrFormat("%s: it takes %.3f times as long as A (99%% interval %.3f to %.3f)",
                         kTexts[static_cast<int>(comparison.verdict)], comparison.ratio,
                         comparison.ci.low, comparison.ci.high);
}

std::vector<std::pair<std::string, std::string>> Facts(const BenchResult& result) {
  const auto counter = [](std::string* out, const auto& entry) {
    *out += Cat(FourDigits(entry.second), " ", absl::StrReplaceAll(entry.first, {{"_", " "}}));
  };
  std::vector<std::pair<std::string, std::string>> facts = {
      {"median", Cat(TimeText(result.median_ns), " ", Margin(result), " (95% interval ",
                     TimeText(result.ci_ns.low), " to ", TimeText(result.ci_ns.high), ")")},
      {"rate", Rates(result)},
      {"spread",
       Cat("IQR ", Percent(result.iqr_ns, result.median_ns), ", min ", TimeText(result.min_ns),
           ", max ", TimeText(result.max_ns), ", ", Count(result.outliers, "outlier"))},
      {"samples", Cat(result.samples_ns.size(), " of ", Count(result.number, "call"), " each; ",
                      StopText(result.stop_reason))},
      {"results", result.checks == 0 ? "not checked" : "right in " + Count(result.checks, "check")},
      {"machine", MachineText(result.conditions)},
      {"noise", NoiseText(result.conditions)},
      {"per call", absl::StrJoin(result.conditions.counters, ", ", counter)},
  };
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

std::vector<std::string> Warnings(const Record& record) {
  if (!record.comparison) return record.sides[0].result.warnings;
  Row all = record.comparison->warnings;
  const Row& a = record.sides[0].result.warnings;
  const Row& b = record.sides[1].result.warnings;
  const auto has = [](const Row& row, const std::string& text) {
    return std::find(row.begin(), row.end(), text) != row.end();
  };
  for (const std::string& warning : a) all.push_back(has(b, warning) ? warning : "A: " + warning);
  for (const std::string& warning : b) {
    if (!has(a, warning)) all.push_back("B: " + warning);
  }
  return all;
}

std::vector<Row> Overview(std::span<const Record> records) {
  const Row headings = {"function", "size", "median",  "95%",     "rate",    "B",
                        "B/A",      "99%",  "verdict", "samples", "stopped", "warnings"};
  std::vector<Row> rows;
  for (const Record& record : records) {
    const BenchResult& a = record.sides[0].result;
    std::string name = SideText(record.sides[0]);
    Row versus(4);
    if (const auto& comparison = record.comparison) {
      name += " vs " + SideText(record.sides[1]);
      versus = {TimeText(record.sides[1].result.median_ns),
                absl::StrFormat("%.3f", comparison->ratio),
                absl::StrFormat("%.3f to %.3f", comparison->ci.low, comparison->ci.high),
                Cat(ToString(comparison->verdict))};
    }
    const size_t warnings = Warnings(record).size();
    rows.push_back({name, PointText(record.point), TimeText(a.median_ns), Margin(a), Rates(a),
                    versus[0], versus[1], versus[2], versus[3], Cat(a.samples_ns.size()),
                    Cat(ToString(a.stop_reason)), warnings == 0 ? "" : Cat(warnings)});
  }
  std::vector<Row> kept(rows.size() + 1);
  for (size_t i = 0; i < headings.size(); ++i) {
    if (std::all_of(rows.begin(), rows.end(), [&](const Row& row) { return row[i].empty(); }))
      continue;
    kept[0].push_back(headings[i]);
    for (size_t j = 0; j < rows.size(); ++j) kept[j + 1].push_back(rows[j][i]);
  }
  return kept;
}

Interval DrawnRange(std::span<const Side> sides) {
  Interval range = {HUGE_VAL, 0};
  for (const Side& side : sides) {
    std::vector<double> sorted = side.result.samples_ns;
    std::sort(sorted.begin(), sorted.end());
    const double fence = stats::Quantile(sorted, 0.75) + 3 * side.result.iqr_ns;
    range.low = std::min(range.low, sorted.front());
    range.high = std::max(range.high, std::min(sorted.back(), fence));
  }
  range.high = std::max(range.high, range.low * 1.002 + 1e-3);
  return range;
}

std::vector<int> Histogram(const std::vector<double>& samples, Interval range, int bins) {
  std::vector<int> counts(bins);
  for (const double sample : samples) {
    const double place = (sample - range.low) / (range.high - range.low) * bins;
    ++counts[static_cast<size_t>(std::clamp<double>(place, 0, bins - 1))];
  }
  return counts;
}

std::string ToTable(std::span<const Record> records) {
  if (records.size() == 1) return Detail(records[0]);
  std::vector<Row> rows = Overview(records);
  std::string title = rows[1][0];
  const bool one_name =
      std::all_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return row[0] == title; });
  for (size_t i = 0; i < rows.size(); ++i) {
    if (one_name) rows[i].erase(rows[i].begin());
    const std::span<const Side> a = std::span(records[i == 0 ? 0 : i - 1].sides).first(1);
    rows[i].push_back(i == 0 ? "" : Bars(a[0].result, DrawnRange(a), kTerminalBins / 2));
  }
  return one_name ? Cat(Printable(std::move(title)), "\n", Aligned(rows, "  ")) : Aligned(rows, "");
}

std::string ToCsv(std::span<const Record> records) {
  std::map<std::string, int64_t> swept;
  for (const Record& record : records) swept.insert(record.point.begin(), record.point.end());
  std::string text = "module,function,flags,side,";
  for (const auto& [name, size] : swept) text += CsvText("dim_" + name) + ",";
  text +=
      "median_ns,ci_low_ns,ci_high_ns,mean_ns,min_ns,max_ns,iqr_ns,outliers,samples,number,checks,"
      "stop_reason,gflops,gbytes_per_s,ratio,ratio_low,ratio_high,verdict,cpu,date,warnings\r\n";
  for (const Record& record : records) {
    for (const Side& side : record.sides) {
      const BenchResult& r = side.result;
      const bool is_b = &side != record.sides.data();
      Row row = {CsvText(side.module), CsvText(side.function), CsvText(side.flags),
                 is_b                ? "B"
                 : record.comparison ? "A"
                                     : ""};
      for (const auto& [name, size] : swept) {
        row.push_back(record.point.contains(name) ? Cat(record.point.at(name)) : "");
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
      row.insert(row.end(), {CsvText(r.conditions.cpu), CsvText(record.date),
                             CsvText(absl::StrJoin(Warnings(record), " | "))});
      text += absl::StrJoin(row, ",") + "\r\n";
    }
  }
  return text;
}

}  // namespace farcall::results
