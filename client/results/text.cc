// What text.h declares, and the terminal's table.
#include "client/results/text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/stats/summary.h"

namespace farcall::results {
namespace {

using Row = std::vector<std::string>;

constexpr int kTerminalBins = 32;
// The mean is shown beside the median when they differ by more than this fraction.
constexpr double kNotableDifference = 0.02;

std::string Percent(double part, double whole = 1) {
  return absl::StrFormat("%.1f%%", whole > 0 ? 100 * part / whole : 0);
}

std::string Count(uint64_t count, std::string_view noun) {
  return Cat(count, " ", noun, count == 1 ? "" : "s");
}

bool HasInterval(const BenchResult& result) {
  return result.samples_ns.size() >= stats::kFewestForMedian;
}

std::string Margin(const BenchResult& result) {
  if (!HasInterval(result)) return "";
  const double median = result.median_ns;
  return "±" + Percent(std::max(median - result.ci_ns.low, result.ci_ns.high - median), median);
}

// The mean, or nothing if the median says the same.
std::string NotableMean(const BenchResult& result) {
  const double mean = result.net_mean_ns.value_or(result.median_ns);
  const bool differs = std::abs(mean - result.median_ns) > kNotableDifference * result.median_ns;
  return differs ? TimeText(mean) : "";
}

std::string MeanText(const BenchResult& result) {
  std::string mean = NotableMean(result);
  if (mean.empty() || !result.net_mean_ci_ns || !HasInterval(result)) return mean;
  return Cat(mean, " (95% interval ", TimeText(result.net_mean_ci_ns->low), " to ",
             TimeText(result.net_mean_ci_ns->high), ")");
}

// The time that a comparison's ratio is of.
std::string ComparedTime(const BenchResult& result) {
  return TimeText(result.net_mean_ns.value_or(result.median_ns));
}

std::string RateText(std::optional<double> rate) { return rate ? FourDigits(*rate) : ""; }

std::string Rates(const BenchResult& result) {
  Row rates;
  if (result.gflops) rates.push_back(FourDigits(*result.gflops) + " GFLOP/s");
  if (result.gbytes_per_s) rates.push_back(FourDigits(*result.gbytes_per_s) + " GB/s");
  const bool is_ambiguous = !rates.empty() && !NotableMean(result).empty();
  return Cat(absl::StrJoin(rates, ", "), is_ambiguous ? " at the median" : "");
}

// "1%", "99.5%"
std::string ExactPercent(double fraction) { return absl::StrFormat("%g%%", 100 * fraction); }

std::string RoundsText(const BenchResult& result) {
  if (result.rounds < 2) return "";
  return Cat(result.rounds, " placements of tensors and stack, in ",
             Count(result.workers, "worker"));
}

std::string RatioRange(const Comparison& comparison) {
  return Cat(FourDigits(comparison.ci.low), " to ", FourDigits(comparison.ci.high));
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

std::string AcceleratorText(const Conditions& now) {
  if (!now.accelerator) return "";
  Row parts = {*now.accelerator};
  if (const auto& hz = now.accelerator_frequency_hz)
    parts.push_back(absl::StrFormat("%.2f GHz", *hz / 1e9));
  if (const auto& hz = now.accelerator_memory_frequency_hz)
    parts.push_back(absl::StrFormat("memory %.2f GHz", *hz / 1e9));
  if (const auto& heat = now.accelerator_temperature_c)
    parts.push_back(absl::StrFormat("%.0f °C", *heat));
  return absl::StrJoin(parts, ", ");
}

std::string RuntimeText(const Conditions& now) {
  return Cat(now.runtime.value_or(""), now.threads ? Cat(", ", Count(*now.threads, "thread")) : "");
}

std::string NoiseText(const Conditions& now) {
  Row parts;
  if (now.wait_fraction) parts.push_back(Percent(*now.wait_fraction) + " waiting for a CPU");
  if (now.steal_fraction) parts.push_back(Percent(*now.steal_fraction) + " steal");
  if (now.context_switches) parts.push_back(Count(*now.context_switches, "preemption"));
  return absl::StrJoin(parts, ", ");
}

size_t Width(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

std::string Bars(const BenchResult& result, Interval range, int bins) {
  constexpr std::string_view kBars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<int> counts = Histogram(result.samples_ns, range, bins);
  const int tallest = *std::max_element(counts.begin(), counts.end());
  std::string bars;
  for (const int count : counts) bars += kBars[(8 * count + tallest - 1) / tallest];
  return bars;
}

std::string ReturnedText(const BenchResult& result) {
  if (!result.returned) return "";
  if (const bool* flag = std::get_if<bool>(&*result.returned)) return *flag ? "true" : "false";
  return std::visit([](const auto& value) { return Cat(value); }, *result.returned);
}

std::string Detail(const Record& record) {
  const Interval range = DrawnRange(record.sides);
  const std::string size = SizeText(record);
  std::string text;
  const auto add = [&](std::string_view label, const std::string& fact) {
    absl::StrAppendFormat(&text, "  %-9s %s\n", std::string(label), Printable(fact));
  };
  for (const RecordSide& side : record.sides) {
    if (record.comparison) text += text.empty() ? "A: " : "B: ";
    text += Printable(Cat(SideText(side), size.empty() ? "" : ", ", size)) + "\n";
    for (const auto& [label, fact] : Facts(side.result)) {
      add(label, fact);
      if (label != "spread") continue;
      add("", Cat(TimeText(range.low), " ▕", Bars(side.result, range, kTerminalBins), "▏ ",
                  TimeText(range.high), side.result.max_ns > range.high ? " or more" : ""));
    }
  }
  return record.comparison ? Cat(text, "\n", VerdictText(*record.comparison), "\n") : text;
}

std::string Listing(Overview overview) {
  std::vector<Row>& rows = overview.rows;
  std::string title = rows[1][0];
  const bool one_name =
      std::all_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return row[0] == title; });
  for (size_t i = 0; i < rows.size(); ++i) {
    if (one_name) rows[i].erase(rows[i].begin());
    if (overview.records[0]->comparison) continue;
    const std::span<const RecordSide> sides = overview.records[i == 0 ? 0 : i - 1]->sides;
    rows[i].push_back(i == 0 ? "" : Bars(sides[0].result, DrawnRange(sides), kTerminalBins / 2));
  }
  return one_name ? Cat(Printable(std::move(title)), "\n", Aligned(rows, "  ")) : Aligned(rows, "");
}

// A record's row of an overview: each cell with its heading.
std::vector<std::pair<std::string, std::string>> Cells(const Record& record) {
  const BenchResult& a = record.sides[0].result;
  const std::string runtime = RuntimeText(a.conditions);
  const size_t count = Warnings(record).size();
  const std::string warnings = count == 0 ? "" : Cat(count);
  // The server has a column of its own.
  const auto name = [](RecordSide side) {
    side.server.reset();
    return SideText(side);
  };
  const std::optional<std::string>& address = record.sides[0].server;
  const std::string server = address ? Cat(*address, " (", a.conditions.cpu, ")") : "";
  if (const auto& comparison = record.comparison) {
    const std::string other = RuntimeText(record.sides[1].result.conditions);
    return {{"A vs B", Cat(name(record.sides[0]), " vs ", name(record.sides[1]))},
            {"server", server},
            {"size", SizeText(record)},
            {"A", ComparedTime(a)},
            {"B", ComparedTime(record.sides[1].result)},
            {"B/A", FourDigits(comparison->ratio)},
            {ExactPercent(comparison->confidence) + " interval", RatioRange(*comparison)},
            {"verdict", Cat(ToString(comparison->verdict))},
            {"runtime", runtime == other ? runtime : Cat(runtime, " vs ", other)},
            {"warnings", warnings}};
  }
  return {{"function", name(record.sides[0])},
          {"server", server},
          {"size", SizeText(record)},
          {"median", TimeText(a.median_ns)},
          {"95%", Margin(a)},
          {"mean", NotableMean(a)},
          {"GFLOP/s", RateText(a.gflops)},
          {"GB/s", RateText(a.gbytes_per_s)},
          {"returned", ReturnedText(a)},
          {"samples", Cat(a.samples_ns.size())},
          {"stopped", Cat(ToString(a.stop_reason))},
          {"runtime", runtime},
          {"warnings", warnings}};
}

// Columns that would be empty are left out.
Overview OverviewOf(std::vector<const Record*> records) {
  std::vector<std::vector<std::pair<std::string, std::string>>> cells;
  cells.reserve(records.size());
  for (const Record* record : records) cells.push_back(Cells(*record));
  std::vector<Row> rows(cells.size() + 1);
  for (size_t column = 0; column < cells[0].size(); ++column) {
    if (std::ranges::all_of(cells, [&](auto& row) { return row[column].second.empty(); })) continue;
    // Only the confidence of a ratio's interval can differ between records.
    const auto is_as_first = [&](auto& row) { return row[column].first == cells[0][column].first; };
    rows[0].push_back(std::ranges::all_of(cells, is_as_first) ? cells[0][column].first
                                                              : "interval");
    for (size_t i = 0; i < cells.size(); ++i) rows[i + 1].push_back(cells[i][column].second);
  }
  return {std::move(rows), std::move(records)};
}

}  // namespace

std::string FourDigits(double number) {
  if (number > 0 && number < 0.1) return absl::StrFormat("%#.3g", number);
  return absl::StrFormat("%.*f", (number < 9.9995) + (number < 99.995) + (number < 999.95), number);
}

std::string Printable(std::string text) {
  std::replace_if(text.begin(), text.end(), absl::ascii_iscntrl, '?');
  return text;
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
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line += i == 0 ? Printable(row[i]) + padding : Cat("  ", padding, Printable(row[i]));
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + "\n";
  }
  return text;
}

std::string TimeText(double ns) {
  for (const char* unit : {" ns", " µs", " ms"}) {
    if (ns < 999.95) return FourDigits(ns) + unit;
    ns /= 1000;
  }
  return FourDigits(ns) + " s";
}

std::string BytesText(uint64_t bytes) {
  if (bytes < 1024) return Cat(bytes, " B");
  double size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; size >= 1024; size /= 1024) ++prefix;
  return absl::StrFormat("%.1f %ciB", size, *prefix);
}

std::string PointText(const std::map<std::string, int64_t>& point) {
  return absl::StrJoin(point, " ", absl::PairFormatter("="));
}

std::string SizeText(const Record& record) {
  return PointText(record.point.empty() ? record.sides[0].result.dimensions : record.point);
}

std::string SideText(const RecordSide& side) {
  const std::string flags =
      Cat(side.cflags, side.cflags.empty() || side.controls.empty() ? "" : "; ", side.controls);
  return Cat(side.function, " in ", side.module, flags.empty() ? "" : Cat(" (", flags, ")"),
             side.server ? " on " + *side.server : "");
}

std::string VerdictText(const Comparison& comparison) {
  const std::string texts[] = {"Inconclusive: B",
                               Cat("The same, within ", ExactPercent(comparison.margin), ": B"),
                               "B is faster: it", "B is slower: it"};
  const bool faster = comparison.verdict == Verdict::kFaster && comparison.ratio > 0;
  return Cat(texts[static_cast<int>(comparison.verdict)], " takes ", FourDigits(comparison.ratio),
             " times as long as A (", ExactPercent(comparison.confidence), " interval ",
             RatioRange(comparison), ")",
             faster ? absl::StrFormat(", a speed-up of %.2f×", 1 / comparison.ratio) : "");
}

std::vector<std::pair<std::string, std::string>> Facts(const BenchResult& result) {
  const auto counter = [](std::string* out, const auto& entry) {
    *out += Cat(FourDigits(entry.second), " ", absl::StrReplaceAll(entry.first, {{"_", " "}}));
  };
  const std::string interval =
      Cat(" ", Margin(result), " (95% interval ", TimeText(result.ci_ns.low), " to ",
          TimeText(result.ci_ns.high), ")");
  const std::string spread =
      Cat("IQR ", Percent(result.iqr_ns, result.median_ns), ", min ", TimeText(result.min_ns),
          ", max ", TimeText(result.max_ns), ", ", Count(result.outliers, "outlier"));
  const bool is_program = result.peak_memory_bytes.has_value();
  const std::string checks =
      result.checks == 0 ? "not checked" : "right in " + Count(result.checks, "check");
  std::vector<std::pair<std::string, std::string>> facts = {
      {"median", TimeText(result.median_ns) + (HasInterval(result) ? interval : "")},
      {"mean", MeanText(result)},
      {"rate", Rates(result)},
      {"spread", result.samples_ns.size() > 1 ? spread : ""},
      {"samples", Cat(result.samples_ns.size(), " of ", Count(result.number, "call"), " each; ",
                      StopText(result.stop_reason))},
      {"rounds", is_program ? "" : RoundsText(result)},
      {"restored", absl::StrJoin(result.restored, ", ")},
      {"shuffled", absl::StrJoin(result.shuffled, ", ")},
      {"returned", ReturnedText(result)},
      {"memory",
       result.peak_memory_bytes ? BytesText(*result.peak_memory_bytes) + " at its peak" : ""},
      {"results", is_program ? "exit status 0 in every run" : checks},
      {"runtime", RuntimeText(result.conditions)},
      {"device", AcceleratorText(result.conditions)},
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

std::vector<std::string> WarningDigest(std::span<const Record> records) {
  Row firsts;
  std::vector<int> others;
  std::map<std::string, size_t> kinds;
  for (const Record& record : records) {
    const std::string where = record.point.empty() ? "" : PointText(record.point) + ": ";
    for (const std::string& warning : Warnings(record)) {
      std::string kind(absl::StripPrefix(absl::StripPrefix(warning, "A: "), "B: "));
      std::erase_if(kind, absl::ascii_isdigit);
      const auto [known, is_new] = kinds.emplace(std::move(kind), firsts.size());
      if (is_new) {
        firsts.push_back(where + warning);
        others.push_back(0);
      } else {
        ++others[known->second];
      }
    }
  }
  for (size_t i = 0; i < firsts.size(); ++i) {
    if (others[i] > 0) firsts[i] += Cat(" (and ", others[i], " more like it)");
  }
  return firsts;
}

std::vector<Overview> Overviews(std::span<const Record> records) {
  std::vector<const Record*> groups[2];
  for (const Record& record : records) groups[record.comparison ? 1 : 0].push_back(&record);
  std::vector<Overview> overviews;
  for (std::vector<const Record*>& group : groups) {
    if (!group.empty()) overviews.push_back(OverviewOf(std::move(group)));
  }
  return overviews;
}

Interval DrawnRange(std::span<const RecordSide> sides) {
  Interval range = {HUGE_VAL, 0};
  for (const RecordSide& side : sides) {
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
  Row listings;
  for (Overview& overview : Overviews(records)) listings.push_back(Listing(std::move(overview)));
  return absl::StrJoin(listings, "\n");
}

}  // namespace farcall::results
