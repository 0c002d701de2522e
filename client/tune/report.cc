// FormatTuning of farcall/tune.h, but for its plots.
#include <algorithm>

#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/results/page.h"
#include "client/results/text.h"
#include "client/tune/plots.h"
#include "client/tune/space.h"
#include "client/workload/refuse.h"

namespace farcall::tune {
namespace {

using ReportJson = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

constexpr int kReportVersion = 1;
// The terminal's table has this many that worked, and this many that failed.
constexpr size_t kRowsShown = 20;

bool Worked(const TuneCandidate& candidate) {
  return candidate.status == TuneCandidate::Status::kOk;
}

template <typename T>
ReportJson OrNull(const std::optional<T>& value) {
  return value ? ReportJson(*value) : ReportJson();
}

ReportJson CandidateJson(const TuneCandidate& candidate) {
  const std::optional<Interval>& ci = candidate.ratio_ci;
  return {{"defines", candidate.defines},
          {"status", ToString(candidate.status)},
          {"median_ns", OrNull(candidate.median_ns)},
          {"gflops", OrNull(candidate.gflops)},
          {"gbytes_per_s", OrNull(candidate.gbytes_per_s)},
          {"ratio", OrNull(candidate.ratio)},
          {"ratio_ci", ci ? ReportJson{ci->low, ci->high} : ReportJson()},
          {"message", candidate.message},
          {"resumed", candidate.resumed}};
}

std::string TuningJson(const TuneResult& result) {
  ReportJson json = {{"format", "farcall.tune"},
                     {"format_version", kReportVersion},
                     {"module", result.module},
                     {"function", result.function},
                     {"device", result.device},
                     {"compiler", result.compiler},
                     {"cflags", result.cflags},
                     {"parameters", ReportJson::object()},
                     {"space_size", OrNull(result.space_size)},
                     {"best", result.best() != nullptr ? CandidateJson(*result.best()) : nullptr},
                     {"candidates", ReportJson::array()},
                     {"warnings", result.warnings}};
  for (const TuneParameter& parameter : result.parameters) {
    json["parameters"][parameter.name] = parameter.values;
  }
  for (const TuneCandidate& one : result.candidates) {
    json["candidates"].push_back(CandidateJson(one));
  }
  return json.dump(-1, ' ', false, ReportJson::error_handler_t::replace) + "\n";
}

std::string TuningCsv(const TuneResult& result) {
  std::string text;
  for (const TuneParameter& parameter : result.parameters) {
    text += results::CsvText(parameter.name) + ",";
  }
  text += "status,median_ns,gflops,gbytes_per_s,ratio,ratio_low,ratio_high,message\r\n";
  for (const TuneCandidate& one : result.candidates) {
    for (const TuneParameter& parameter : result.parameters) {
      text += results::CsvText(ValueIn(one, parameter)) + ",";
    }
    text += Cat(ToString(one.status), ",");
    const std::optional<Interval>& ci = one.ratio_ci;
    for (const std::optional<double> number :
         {one.median_ns, one.gflops, one.gbytes_per_s, one.ratio,
          ci ? std::optional(ci->low) : std::nullopt,
          ci ? std::optional(ci->high) : std::nullopt}) {
      text += results::CsvNumber(number) + ",";
    }
    text += results::CsvText(one.message) + "\r\n";
  }
  return text;
}

// The line of a message that says most: a compiler's first error, or else the first.
std::string GistOf(const std::string& message) {
  const std::vector<std::string> lines = absl::StrSplit(message, '\n');
  const auto error = std::ranges::find_if(
      lines, [](const std::string& line) { return absl::StrContains(line, "error"); });
  return error != lines.end() ? *error : lines[0];
}

// Columns that would be empty are left out.
Rows RankingRows(const TuneResult& result, size_t most) {
  Rows rows = {{"candidate", "median", "GFLOP/s", "GB/s", "over best", "interval"}};
  const auto digits = [](std::optional<double> x) { return x ? results::FourDigits(*x) : ""; };
  for (const TuneCandidate& one : result.candidates) {
    if (!Worked(one) || rows.size() > most) break;
    const bool has_interval = one.ratio_ci && &one != result.best();
    rows.push_back(
        {DefinesText(result.parameters, one.defines), results::TimeText(one.median_ns.value_or(0)),
         digits(one.gflops), digits(one.gbytes_per_s), digits(one.ratio),
         has_interval ? Cat(digits(one.ratio_ci->low), " to ", digits(one.ratio_ci->high)) : ""});
  }
  for (size_t column = rows[0].size(); column-- > 0;) {
    const auto is_empty = [&](const auto& row) { return row[column].empty(); };
    if (!std::all_of(rows.begin() + 1, rows.end(), is_empty)) continue;
    for (auto& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  return rows;
}

// "Tried 96 of 100 candidates on AMD EPYC: 90 ok, 6 crashed"
std::string Tally(const TuneResult& result) {
  std::map<TuneCandidate::Status, size_t> counts;
  for (const TuneCandidate& one : result.candidates) ++counts[one.status];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [status, count] : counts) parts.push_back(Cat(count, " ", ToString(status)));
  const auto resumed = std::ranges::count(result.candidates, true, &TuneCandidate::resumed);
  return Cat("Tried ", result.candidates.size(),
             result.space_size ? Cat(" of ", *result.space_size) : "", " candidates",
             resumed != 0 ? Cat(" (", resumed, " from the store)") : "", ": ",
             absl::StrJoin(parts, ", "));
}

std::string Winner(const TuneResult& result) {
  const TuneCandidate* best = result.best();
  if (best == nullptr) return "No candidate worked";
  return Cat("Best: ", DefinesText(result.parameters, best->defines), ", at ",
             results::TimeText(best->median_ns.value_or(0)));
}

std::string TuningTable(const TuneResult& result) {
  const size_t worked = std::ranges::count_if(result.candidates, Worked);
  std::string text;
  if (result.best() != nullptr) text = results::Aligned(RankingRows(result, kRowsShown), "");
  if (worked > kRowsShown) text += Cat("and ", worked - kRowsShown, " slower ones\n");
  size_t failed = 0;
  for (const TuneCandidate& one : result.candidates) {
    if (Worked(one) || ++failed > kRowsShown) continue;
    text += results::Printable(Cat(DefinesText(result.parameters, one.defines), "  ",
                                   ToString(one.status), ": ", GistOf(one.message)));
    text += "\n";
  }
  if (failed > kRowsShown) text += Cat("and ", failed - kRowsShown, " more that failed\n");
  return Cat(text, "\n", Tally(result), "\n", results::Printable(Winner(result)), "\n");
}

std::string TuningPage(const TuneResult& result) {
  using results::Escape;
  std::string body =
      Cat("<p><b>", Escape(Winner(result)), "</b></p><p class=\"dim\">", Escape(Tally(result)),
          "<br>", Escape(result.device), "<br>", Escape(Cat(result.compiler, " ", result.cflags)),
          "</p>", results::WarningList(result.warnings));
  if (result.best() != nullptr) {
    body += Cat("<h2>The space</h2>\n", PlotSpace(result), "<h2>Ranking</h2>\n",
                results::TextTable(RankingRows(result, result.candidates.size())));
  }
  std::string failures;
  for (const TuneCandidate& one : result.candidates) {
    if (Worked(one)) continue;
    failures += Cat("<details><summary>", Escape(DefinesText(result.parameters, one.defines)), ": ",
                    ToString(one.status), "</summary><pre class=\"scroll\">", Escape(one.message),
                    "</pre></details>\n");
  }
  if (!failures.empty()) body += Cat("<h2>Failures</h2>\n", failures);
  return results::Page(Cat("Tuning ", result.function, " in ", result.module), body);
}

}  // namespace
}  // namespace farcall::tune

namespace farcall {

std::string FormatTuning(const TuneResult& result, ResultFormat format) {
  switch (format) {
    case ResultFormat::kTable:
      return tune::TuningTable(result);
    case ResultFormat::kJson:
      return tune::TuningJson(result);
    case ResultFormat::kCsv:
      return tune::TuningCsv(result);
    case ResultFormat::kHtml:
      return tune::TuningPage(result);
    default:
      Refuse("the result of tuning can be a table, json, csv or html");
  }
}

}  // namespace farcall
