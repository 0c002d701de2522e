// The HTML report: the figures, a flame graph, the roofline, annotated source and the hot loops.
#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "client/profile/formats.h"
#include "client/profile/tables.h"
#include "client/results/page.h"
#include "client/results/text.h"

namespace farcall::profile {
namespace {

using results::Escape;

constexpr size_t kPageRows = 200;
constexpr size_t kPageInstructions = 400;
// A longer file is shown only around the lines that have samples.
constexpr size_t kLongestWholeFile = 150;
constexpr int kLinesAround = 4;
constexpr double kLeastShownFileShare = 0.005;

constexpr const char* kProfileStyle = R"(<style>
section h3 { margin: 1.6rem 0 .4rem } h4 { margin: 1rem 0 .3rem } section h2 { margin: 0 }
dl { grid-template-columns: 6rem 1fr }
.profile th, .profile td { text-align: left; min-width: 0; white-space: nowrap }
.profile .figure { text-align: right; width: 4rem }
.code td { font: 13px/1.4 ui-monospace, monospace; border: 0; padding: 0 .5rem; white-space: pre;
           tab-size: 4 }
.code .source td { color: var(--dim); padding-top: .25rem }
.remark, .code .remark td { color: #c0541a; font-size: 13px; margin: 0 }
.remark.good, .code .remark.good td { color: #159e73 }
.flame { position: relative }
.flame div { position: absolute; height: 20px; overflow: hidden; white-space: nowrap; font-size: 12px;
             line-height: 20px; box-shadow: inset -1px 0 var(--page);
             background: color-mix(in srgb, currentColor 50%, var(--page)) }
.flame .inlined { background: color-mix(in srgb, currentColor 25%, var(--page)) }
.flame div:hover { outline: 1px solid var(--ink); z-index: 1 }
.flame span { color: var(--ink); margin-left: 4px }
</style>
)";

std::string TableHtml(const Table& table) {
  std::string html =
      Cat("<h3>", Escape(table.title), "</h3><div class=\"scroll\"><table class=\"profile\">");
  for (const std::vector<std::string>& row : table.rows) {
    const char* tag = &row == table.rows.data() ? "th" : "td";
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      html += Cat("<", tag, i < table.figures ? " class=\"figure\">" : ">", Escape(row[i]), "</",
                  tag, ">");
    }
    html += "</tr>\n";
  }
  html += "</table></div>\n";
  return table.left_out == 0 ? html
                             : Cat(html, "<p class=\"dim\">and ", table.left_out, " more</p>");
}

// The larger its share, the stronger its colour.
std::string CodeRow(const char* kind, double share, const std::string& place,
                    const std::string& text) {
  const std::string shade = share > 0
                                ? absl::StrFormat(" style=\"background:rgba(224,121,31,%.2f)\"",
                                                  0.06 + 0.5 * std::sqrt(share))
                                : "";
  return Cat("<tr class=\"", kind, "\"", shade, "><td class=\"figure\">", ShareText(share),
             "</td><td class=\"figure dim\">", Escape(place), "</td><td>", Escape(text),
             "</td></tr>\n");
}

std::string CodeTable(const std::string& title, const std::string& before,
                      const std::string& rows) {
  return Cat("<h4>", Escape(title), "</h4>", before,
             "<div class=\"scroll\"><table class=\"profile code\">\n", rows, "</table></div>\n");
}

const char* KindOfRemark(const Remark& remark) {
  return remark.vectorized ? "remark good" : "remark";
}

std::string AnnotatedFile(const SideProfile& profile, const std::string& file,
                          const std::vector<std::string>& source) {
  std::map<int, double> shares;
  double all = 0;
  for (const LineShare& line : profile.lines) {
    if (line.file == file) all += shares[line.line] = line.share;
  }
  if (all < kLeastShownFileShare) return "";
  std::map<int, std::vector<std::string>> remarks;
  for (const HotCode& hot : profile.hot_code) {
    for (const Remark& remark : hot.remarks) {
      if (remark.file != file) continue;
      std::string row = CodeRow(KindOfRemark(remark), 0, "", "↳ " + remark.text);
      std::vector<std::string>& own = remarks[remark.line];
      if (std::ranges::count(own, row) == 0) own.push_back(std::move(row));
    }
  }
  std::string rows;
  bool was_shown = true;
  for (int line = 1; std::cmp_less_equal(line, source.size()); ++line) {
    const auto near = shares.lower_bound(line - kLinesAround);
    const bool is_shown = source.size() <= kLongestWholeFile ||
                          (near != shares.end() && near->first <= line + kLinesAround);
    if (is_shown) {
      rows +=
          CodeRow("line", shares.contains(line) ? shares[line] : 0, Cat(line), source[line - 1]);
      for (const std::string& row : remarks[line]) rows += row;
    } else if (was_shown) {
      rows += CodeRow("source", 0, "", "...");
    }
    was_shown = is_shown;
  }
  return CodeTable(Cat(file, ": ", ShareText(all)), "", rows);
}

std::string HotCodeHtml(const SideProfile& profile, const HotCode& hot) {
  std::string remarks;
  for (const Remark& remark : hot.remarks) {
    remarks += Cat("<p class=\"", KindOfRemark(remark), "\">",
                   Escape(Cat(PlaceText(remark.file, remark.line), ": ", remark.text)), "</p>");
  }
  std::string rows;
  for (const ListingRow& row : ListingOf(profile, hot, kPageInstructions)) {
    rows += CodeRow(row.is_source ? "source" : "instruction", row.share, row.place, row.text);
  }
  return CodeTable(TitleOf(hot), remarks, rows);
}

// Without a count of flops there is no place on a roofline, so it shows the bandwidths alone.
std::string BandwidthTable(const Roofline& roofs) {
  Table table = {"Bandwidth", 2, {{"GB/s", "used", "level"}}};
  for (const MemoryLevel& level : roofs.levels) {
    const bool holds_data = &level == &roofs.levels[roofs.level];
    table.rows.push_back({results::FourDigits(level.gbytes_per_s),
                          holds_data ? ShareText(roofs.gbytes_per_s / level.gbytes_per_s) : "",
                          level.name});
  }
  return TableHtml(table);
}

std::string RooflineChart(const Roofline& roofs) {
  if (roofs.gflops.value_or(0) <= 0 || roofs.gbytes_per_s <= 0) return BandwidthTable(roofs);
  const double intensity = *roofs.gflops / roofs.gbytes_per_s;
  const auto [slowest, fastest] = std::ranges::minmax(roofs.levels, {}, &MemoryLevel::gbytes_per_s);
  const Interval x = {std::min(intensity, roofs.peak_gflops / fastest.gbytes_per_s) / 4,
                      std::max(intensity, roofs.peak_gflops / slowest.gbytes_per_s) * 4};
  const Interval y = {std::min(*roofs.gflops / 2, x.low * slowest.gbytes_per_s),
                      std::max(*roofs.gflops, roofs.peak_gflops) * 2};
  const results::Axis across = {.range = x, .logarithmic = true};
  results::Chart chart(across, {.range = y, .logarithmic = true}, across.Ticks());
  std::string legend;
  for (size_t i = 0; i < roofs.levels.size(); ++i) {
    const double rate = roofs.levels[i].gbytes_per_s;
    chart.Line(i + 2, x.low, x.low * rate, roofs.peak_gflops / rate, roofs.peak_gflops);
    legend += Cat("<span class=\"key c", (i + 2) % results::kColours, "\">■</span>",
                  Escape(roofs.levels[i].name), " ", results::FourDigits(rate), " GB/s &ensp;");
  }
  chart.Line(0, roofs.peak_gflops / fastest.gbytes_per_s, roofs.peak_gflops, x.high,
             roofs.peak_gflops);
  chart.Dot(1, intensity, *roofs.gflops, 5,
            Cat(results::FourDigits(*roofs.gflops), " GFLOP/s at ", results::FourDigits(intensity),
                " FLOP a byte"));
  return Cat(
      "<h3>Roofline</h3>",
      chart.Figure(Cat("GFLOP/s against FLOP a byte. The dot is the function, whose data is in ",
                       roofs.levels[roofs.level].name, ".")),
      "<p class=\"legend\">", legend, "</p>\n");
}

std::string SideHtml(const ProfileResult& result, size_t side) {
  const SideProfile& profile = result.sides[side];
  std::string html = Cat("<section><h2>", Escape(TitleOf(result, side)), "</h2><dl>");
  for (const auto& [label, fact] : FactsOf(result, side)) {
    html += Cat("<dt>", Escape(label), "</dt><dd>", Escape(fact), "</dd>");
  }
  html += Cat("</dl>", results::WarningList(profile.notes));
  if (!profile.stacks.empty()) html += Cat("<h3>Flame graph</h3>", FlameGraph(profile));
  if (profile.roofline) html += RooflineChart(*profile.roofline);
  for (const Table& table : TablesOf(profile, kPageRows)) html += TableHtml(table);
  if (!profile.sources.empty()) html += "<h3>Source</h3>";
  for (const auto& [file, source] : profile.sources) html += AnnotatedFile(profile, file, source);
  if (!profile.hot_code.empty()) html += "<h3>Instructions</h3>";
  for (const HotCode& hot : profile.hot_code) html += HotCodeHtml(profile, hot);
  return html + "</section>\n";
}

}  // namespace

std::string ToHtml(std::span<const ProfileResult> results) {
  std::string html = kProfileStyle;
  for (const ProfileResult& result : results) {
    html += results::WarningList(results::Warnings(result.record));
    if (result.record.comparison) {
      html += Cat("<p><b>", Escape(results::VerdictText(*result.record.comparison)), "</b></p>",
                  TableHtml(TableOfChanges(result, kPageRows)));
    }
    for (size_t side = 0; side < result.sides.size(); ++side) html += SideHtml(result, side);
  }
  return results::Page("Farcall profile", html);
}

}  // namespace farcall::profile
