#include "client/results/page.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/results/text.h"

namespace farcall::results {
namespace {

constexpr const char* kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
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
</style>
)";

// The plot's edges in a chart of 520 by 230.
constexpr double kLeft = 68;
constexpr double kRight = 485;
constexpr double kTop = 10;
constexpr double kBottom = 204;
constexpr double kLeastLabelGap = 58;

}  // namespace

std::string Page(const std::string& title, const std::string& body) {
  return Cat(kHead, "<title>", Escape(title), "</title></head><body><h1>", Escape(title), "</h1>\n",
             body, "</body></html>\n");
}

std::string TextTable(const std::vector<std::vector<std::string>>& rows) {
  std::string html = "<div class=\"scroll\"><table>";
  for (const std::vector<std::string>& row : rows) {
    const char* tag = &row == rows.data() ? "th" : "td";
    html += "<tr>";
    for (const std::string& cell : row) html += Cat("<", tag, ">", Escape(cell), "</", tag, ">");
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string WarningList(const std::vector<std::string>& warnings) {
  std::string items;
  for (const std::string& warning : warnings) items += Cat("<li>", Escape(warning), "</li>");
  return items.empty() ? "" : Cat("<ul class=\"warnings\">", items, "</ul>");
}

std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Plain(double number) { return absl::StrFormat("%.10g", number); }

std::string TickTime(double ns) {
  const std::string text = TimeText(ns);
  return Cat(std::strtod(text.c_str(), nullptr), text.substr(text.find(' ')));
}

double Axis::Place(double value) const {
  const double place = logarithmic ? std::log(value / range.low) / std::log(range.high / range.low)
                                   : (value - range.low) / (range.high - range.low);
  return std::isnan(place) ? 0.5 : std::clamp(place, 0.0, 1.0);
}

std::vector<double> Axis::Ticks() const {
  constexpr size_t kMost = 12;
  std::vector<double> ticks;
  const double rough = logarithmic ? range.low : (range.high - range.low) / 5;
  double step =
      std::pow(10, logarithmic ? std::ceil(std::log10(rough)) : std::floor(std::log10(rough)));
  if (!logarithmic) step *= rough > 5 * step ? 10 : rough > 2 * step ? 5 : rough > step ? 2 : 1;
  double tick = logarithmic ? step : std::ceil(range.low / step) * step;
  for (; tick <= range.high && ticks.size() < kMost; tick = logarithmic ? tick * 10 : tick + step) {
    ticks.push_back(tick);
  }
  return ticks;
}

Chart::Chart(Axis x, Axis y, const std::vector<double>& x_ticks)
    : x_(std::move(x)), y_(std::move(y)) {
  for (const double tick : y_.Ticks()) {
    absl::StrAppendFormat(&svg_,
                          R"(<path class="grid" d="M%g %.1fH%g"/>)"
                          R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)",
                          kLeft, Y(tick), kRight, kLeft - 8, Y(tick) + 4, Escape(y_.label(tick)));
  }
  double last = -kLeastLabelGap;
  for (const double tick : x_ticks) {
    if (X(tick) - last < kLeastLabelGap) continue;
    last = X(tick);
    absl::StrAppendFormat(&svg_,
                          R"(<path class="grid" d="M%.1f %gV%g"/>)"
                          R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                          last, kTop, kBottom + 4, last, kBottom + 19, Escape(x_.label(tick)));
  }
}

void Chart::Bar(size_t colour, Interval x, double height) {
  absl::StrAppendFormat(&svg_,
                        R"(<path class="mark c%d" opacity=".6" d="M%.1f %gV%.1fH%.1fV%gz"/>)",
                        colour % kColours, X(x.low), kBottom, Y(height), X(x.high) - 0.6, kBottom);
}

void Chart::Line(size_t colour, double x1, double y1, double x2, double y2) {
  absl::StrAppendFormat(&svg_, R"(<path class="line c%d" d="M%.1f %.1fL%.1f %.1f"/>)",
                        colour % kColours, X(x1), Y(y1), X(x2), Y(y2));
}

void Chart::Dot(size_t colour, double x, double y, double radius, const std::string& tip) {
  absl::StrAppendFormat(&svg_, R"(<circle class="mark c%d" cx="%.1f" cy="%.1f" r="%g">%s</circle>)",
                        colour % kColours, X(x), Y(y), radius,
                        tip.empty() ? "" : Cat("<title>", Escape(tip), "</title>"));
}

std::string Chart::Figure(const std::string& caption) const {
  return Cat("<figure><figcaption>", Escape(caption),
             R"(</figcaption><svg viewBox="0 0 520 230" role="img" aria-label=")", Escape(caption),
             "\">", svg_, "</svg></figure>\n");
}

double Chart::X(double x) const { return std::lerp(kLeft, kRight, x_.Place(x)); }
double Chart::Y(double y) const { return std::lerp(kBottom, kTop, y_.Place(y)); }

}  // namespace farcall::results
