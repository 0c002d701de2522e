// The report: one HTML page with its charts in inline SVG. It has no script, and fetches nothing.
#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/results/text.h"

namespace farcall::results {
namespace {

constexpr const char* kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Farcall benchmarks</title>
<style>
:root { color-scheme: light dark; --ink: #1c2128; --dim: #59636e; --rule: #d8dee4; --page: #fff;
        --note: #fff4d1 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6edf3; --dim: #9aa4af; --rule: #343b44; --page: #11151a; --note: #3a2f0b } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page);
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem } h3 { margin: 0 } a { color: inherit }
section { border-top: 1px solid var(--rule); padding: 1.2rem 0 }
.scroll { overflow-x: auto; margin-bottom: 1.5rem }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .3rem .5rem; border-bottom: 1px solid var(--rule);
         white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal; min-width: 12rem }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr));
        gap: .5rem 2rem }
dl { display: grid; grid-template-columns: 5rem 1fr; margin: .3rem 0; font-size: 14px }
dd { margin: 0 } dt, th, figcaption, .dim { color: var(--dim); font-weight: normal }
figure { margin: .5rem 0; max-width: 33rem }
figcaption { font-size: 13px; margin-bottom: .3rem }
.warnings { background: var(--note); padding: .4rem .7rem .4rem 2rem; border-radius: 4px;
            margin: .5rem 0; font-size: 14px; list-style: "⚠  " }
details { font-size: 13px; color: var(--dim) } summary { cursor: pointer }
.key { margin-right: .3rem } .legend span { white-space: normal } .legend { margin: 0 }
svg text { font-size: 12px; fill: var(--dim) } .grid { stroke: var(--rule) }
.mark { fill: currentColor } .line { stroke: currentColor; fill: none; stroke-width: 1.5 }
.c0 { color: #2a7fc1 } .c1 { color: #e0791f } .c2 { color: #159e73 } .c3 { color: #c566a0 }
.c4 { color: #8a76d6 } .c5 { color: #a08c1a }
</style></head><body><h1>Farcall benchmarks</h1>
)";
constexpr size_t kColours = 6;

// The plot's edges in a chart of 520 by 230.
constexpr double kLeft = 68;
constexpr double kRight = 485;
constexpr double kTop = 10;
constexpr double kBottom = 204;
constexpr int kBins = 48;
constexpr size_t kMostDots = 600;
constexpr double kLeastLabelGap = 58;

std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Plain(double number) { return absl::StrFormat("%.10g", number); }

// "2.5 µs", without the zeros that a measured figure keeps.
std::string TickTime(double ns) {
  const std::string text = TimeText(ns);
  return Cat(std::strtod(text.c_str(), nullptr), text.substr(text.find(' ')));
}

struct Axis {
  // From 0 to 1.
  double Place(double value) const {
    const double place = logarithmic
                             ? std::log(value / range.low) / std::log(range.high / range.low)
                             : (value - range.low) / (range.high - range.low);
    return std::isnan(place) ? 0.5 : std::clamp(place, 0.0, 1.0);
  }

  // A few round numbers.
  std::vector<double> Ticks() const {
    constexpr size_t kMost = 12;
    std::vector<double> ticks;
    const double rough = logarithmic ? range.low : (range.high - range.low) / 5;
    double step =
        std::pow(10, logarithmic ? std::ceil(std::log10(rough)) : std::floor(std::log10(rough)));
    if (!logarithmic) step *= rough > 5 * step ? 10 : rough > 2 * step ? 5 : rough > step ? 2 : 1;
    double tick = logarithmic ? step : std::ceil(range.low / step) * step;
    for (; tick <= range.high && ticks.size() < kMost;
         tick = logarithmic ? tick * 10 : tick + step) {
      ticks.push_back(tick);
    }
    return ticks;
  }

  Interval range;
  std::string (*label)(double) = Plain;
  bool logarithmic = false;
};

class Chart {
 public:
  Chart(const Axis& x, const Axis& y, const std::vector<double>& x_ticks) : x_(x), y_(y) {
    for (const double tick : y.Ticks()) {
      absl::StrAppendFormat(&svg_,
                            R"(<path class="grid" d="M%g %.1fH%g"/>)"
                            R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)",
                            kLeft, Y(tick), kRight, kLeft - 8, Y(tick) + 4, y.label(tick));
    }
    double last = -kLeastLabelGap;
    for (const double tick : x_ticks) {
      if (X(tick) - last < kLeastLabelGap) continue;
      last = X(tick);
      absl::StrAppendFormat(&svg_,
                            R"(<path class="grid" d="M%.1f %gV%g"/>)"
                            R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                            last, kTop, kBottom + 4, last, kBottom + 19, x.label(tick));
    }
  }

  void Bar(size_t colour, Interval x, double height) {
    absl::StrAppendFormat(
        &svg_, R"(<path class="mark c%d" opacity=".6" d="M%.1f %gV%.1fH%.1fV%gz"/>)",
        colour % kColours, X(x.low), kBottom, Y(height), X(x.high) - 0.6, kBottom);
  }

  void Line(size_t colour, double x1, double y1, double x2, double y2) {
    absl::StrAppendFormat(&svg_, R"(<path class="line c%d" d="M%.1f %.1fL%.1f %.1f"/>)",
                          colour % kColours, X(x1), Y(y1), X(x2), Y(y2));
  }

  void Dot(size_t colour, double x, double y, double radius, const std::string& tip = "") {
    absl::StrAppendFormat(&svg_,
                          R"(<circle class="mark c%d" cx="%.1f" cy="%.1f" r="%g">%s</circle>)",
                          colour % kColours, X(x), Y(y), radius,
                          tip.empty() ? "" : Cat("<title>", Escape(tip), "</title>"));
  }

  std::string Figure(const std::string& caption) const {
    return Cat("<figure><figcaption>", Escape(caption),
               R"(</figcaption><svg viewBox="0 0 520 230" role="img" aria-label=")",
               Escape(caption), "\">", svg_, "</svg></figure>\n");
  }

 private:
  double X(double x) const { return std::lerp(kLeft, kRight, x_.Place(x)); }
  double Y(double y) const { return std::lerp(kBottom, kTop, y_.Place(y)); }

  Axis x_;
  Axis y_;
  std::string svg_;
};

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
  if (const std::vector<std::string> warnings = Warnings(record); !warnings.empty()) {
    html += "<ul class=\"warnings\">";
    for (const std::string& warning : warnings) html += Cat("<li>", Escape(warning), "</li>");
    html += "</ul>";
  }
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

std::string ToHtml(std::span<const Record> records) {
  std::string html = kHead;
  for (const Overview& overview : Overviews(records)) html += Table(overview, records.data());
  html += Cat(Sweeps(records), "<h2>Distributions</h2>\n");
  for (size_t i = 0; i < records.size(); ++i) html += Section(records[i], i);
  return html + "</body></html>\n";
}

}  // namespace farcall::results
