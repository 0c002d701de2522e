// Benchmarks and comparisons as an HTML page.
#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/results/page.h"
#include "client/results/text.h"

namespace farcall::results {
namespace {

constexpr int kBins = 48;
constexpr size_t kMostDots = 600;

std::string Key(size_t colour, const std::string& name) {
  return Cat("<span class=\"key c", colour % kColours, "\">■</span>", Escape(name));
}

std::string Distribution(const Record& record) {
  const Axis time = {DrawnRange(record.sides), TickTime};
  std::vector<std::vector<int>> counts;
  double tallest = 5;
  for (const RecordSide& side : record.sides) {
    counts.push_back(Histogram(side.result.samples_ns, time.range, kBins));
    tallest =
        std::max<double>(tallest, *std::max_element(counts.back().begin(), counts.back().end()));
  }
  Chart chart(time, {{0, tallest * 1.05}}, time.Ticks());
  const auto edge = [&](double bin) {
    return std::lerp(time.range.low, time.range.high, bin / kBins);
  };
  for (size_t side = 0; side < counts.size(); ++side) {
    for (int bin = 0; bin < kBins; ++bin) {
      if (counts[side][bin] > 0) chart.Bar(side, {edge(bin), edge(bin + 1)}, counts[side][bin]);
    }
    const double median = record.sides[side].result.median_ns;
    chart.Line(side, median, 0, median, HUGE_VAL);
  }
  return chart.Figure("Samples by time, and their median. The last bar includes any slower.");
}

std::string Timeline(const Record& record) {
  const Axis order = {{0, std::max<double>(record.sides[0].result.samples_ns.size(), 5)}};
  Chart chart(order, {DrawnRange(record.sides), TickTime}, order.Ticks());
  for (size_t side = 0; side < record.sides.size(); ++side) {
    const std::vector<double>& samples = record.sides[side].result.samples_ns;
    for (size_t i = 0; i < samples.size(); i += 1 + samples.size() / kMostDots) {
      chart.Dot(side, i + 1, samples[i], 1.6);
    }
  }
  return chart.Figure("Samples in the order taken. Any slower lie on the top edge.");
}

// One side's results by the size of one dimension.
struct Curve {
  std::string name;
  std::map<double, const BenchResult*> points;
};

// For a quantity that is `rate` at the median, or for the time itself if `rate` is null.
std::string SweepChart(const std::vector<Curve>& curves, std::optional<double> BenchResult::*rate,
                       const std::string& caption) {
  const auto value = [&](const BenchResult& result, double ns) {
    return rate == nullptr ? ns : (result.*rate).value_or(0) * result.median_ns / ns;
  };
  std::set<double> sizes;
  Interval values = {HUGE_VAL, 0};
  for (const Curve& curve : curves) {
    for (const auto& [size, result] : curve.points) {
      const double y = value(*result, result->median_ns);
      sizes.insert(size);
      if (y > 0) values = {std::min(values.low, y), std::max(values.high, y)};
    }
  }
  if (values.high == 0) return "";
  const Axis x = {{*sizes.begin(), *sizes.rbegin()},
                  Plain,
                  *sizes.begin() > 0 && *sizes.rbegin() >= 8 * *sizes.begin()};
  Axis y = {{0, values.high * 1.1}, rate == nullptr ? TickTime : Plain};
  if (rate == nullptr && values.high > 50 * values.low) {
    y = {{values.low / 1.5, values.high * 1.5}, TickTime, true};
  }
  Chart chart(x, y, {sizes.begin(), sizes.end()});
  for (size_t i = 0; i < curves.size(); ++i) {
    std::optional<std::pair<double, double>> last;
    for (const auto& [size, result] : curves[i].points) {
      const double median = value(*result, result->median_ns);
      if (!(median > 0)) continue;
      if (last) chart.Line(i, last->first, last->second, size, median);
      last = {size, median};
      chart.Line(i, size, value(*result, result->ci_ns.low), size,
                 value(*result, result->ci_ns.high));
      chart.Dot(i, size, median, 3, rate == nullptr ? TimeText(median) : Cat(median));
    }
  }
  return chart.Figure(caption);
}

// The other dimensions of a sweep are held still, each setting of them in a curve of its own.
std::vector<Curve> CurvesOver(const std::string& dimension, std::span<const Record> records) {
  std::vector<Curve> curves;
  for (const Record& record : records) {
    std::map<std::string, int64_t> rest = record.point;
    const auto swept = rest.extract(dimension);
    if (swept.empty()) continue;
    const auto size = static_cast<double>(swept.mapped());
    for (const RecordSide& side : record.sides) {
      const std::string name = Cat(SideText(side), " ", PointText(rest));
      auto curve = std::find_if(curves.begin(), curves.end(), [&](const Curve& known) {
        return known.name == name && !known.points.contains(size);
      });
      if (curve == curves.end()) curve = curves.insert(curve, Curve{name, {}});
      curve->points[size] = &side.result;
    }
  }
  return curves;
}

std::string Sweeps(std::span<const Record> records) {
  std::map<std::string, int64_t> swept;
  for (const Record& record : records) swept.insert(record.point.begin(), record.point.end());
  std::string html;
  for (const auto& [dimension, size] : swept) {
    const std::vector<Curve> curves = CurvesOver(dimension, records);
    html += Cat("<h2>Sweep over ", Escape(dimension), "</h2>");
    for (size_t i = 0; i < curves.size(); ++i) {
      html += Cat("<p class=\"legend\">", Key(i, curves[i].name), "</p>");
    }
    const std::string by = Cat(" by ", dimension, ", with 95% intervals");
    html += Cat("<div class=\"pair\">", SweepChart(curves, nullptr, "Median time" + by),
                SweepChart(curves, &BenchResult::gflops, "GFLOP/s" + by),
                SweepChart(curves, &BenchResult::gbytes_per_s, "GB/s" + by), "</div>\n");
  }
  return html;
}

// `first` is the first record of the page.
std::string Table(const Overview& overview, const Record* first) {
  std::string html = "<div class=\"scroll\"><table>";
  for (size_t i = 0; i < overview.rows.size(); ++i) {
    html += "<tr>";
    for (size_t column = 0; column < overview.rows[i].size(); ++column) {
      std::string cell = Escape(overview.rows[i][column]);
      if (i > 0 && column == 0) {
        cell = Cat("<a href=\"#r", overview.records[i - 1] - first, "\">", cell, "</a>");
      }
      html += i == 0 ? Cat("<th>", cell, "</th>") : Cat("<td>", cell, "</td>");
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string FactList(const RecordSide& side) {
  std::string html = "<dl>";
  for (const auto& [label, fact] : Facts(side.result)) {
    html += Cat("<dt>", label, "</dt><dd>", Escape(fact), "</dd>");
  }
  if (!side.compiler.empty()) html += Cat("<dt>compiler</dt><dd>", Escape(side.compiler), "</dd>");
  html += "</dl>";
  if (side.commands.empty()) return html;
  html += "<details><summary>How it was built</summary>";
  for (const std::vector<std::string>& command : side.commands) {
    html += Cat("<p><code>", Escape(absl::StrJoin(command, " ")), "</code></p>");
  }
  return html + "</details>";
}

std::string Section(const Record& record, size_t index) {
  std::string title = record.sides[0].function;
  if (record.comparison) title += " vs " + record.sides[1].function;
  std::string html = Cat(
      "<section id=\"r", index, "\"><h3>", Escape(title), " <span class=\"dim\">",
      Escape(SizeText(record)), "</span></h3><div class=\"dim\">",
      Escape(Cat(absl::StrJoin(record.arguments, " "), " · ", record.device, " · ", record.date)),
      "</div>");
  if (record.comparison) html += Cat("<p><b>", Escape(VerdictText(*record.comparison)), "</b></p>");
  html += WarningList(Warnings(record));
  html += Cat("<div class=\"pair\">", Distribution(record), Timeline(record),
              "</div><div class=\"pair\">");
  for (size_t i = 0; i < record.sides.size(); ++i) {
    const char* letter = !record.comparison ? "" : i == 0 ? "A: " : "B: ";
    html += Cat("<div>", Key(i, letter + SideText(record.sides[i])), FactList(record.sides[i]),
                "</div>");
  }
  return html + "</div></section>\n";
}

}  // namespace

std::string ToHtmlBody(std::span<const Record> records) {
  std::string html;
  for (const Overview& overview : Overviews(records)) html += Table(overview, records.data());
  html += Cat(Sweeps(records), "<h2>Distributions</h2>\n");
  for (size_t i = 0; i < records.size(); ++i) html += Section(records[i], i);
  return html;
}

std::string ToHtml(std::span<const Record> records) {
  return Page("Farcall benchmarks", ToHtmlBody(records));
}

}  // namespace farcall::results
