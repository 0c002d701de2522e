#include "client/tune/plots.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/results/page.h"
#include "client/results/text.h"
#include "client/tune/space.h"
#include "client/tune/trial.h"

namespace farcall::tune {
namespace {

constexpr size_t kMostDots = 2000;
constexpr size_t kWidestMap = 32;

// A candidate that worked, with its speed as a share of the best's.
struct Dot {
  const TuneCandidate* candidate;
  double speed;
};

std::vector<Dot> DotsOf(const TuneResult& result) {
  const auto speed_of = [](const TuneCandidate& one) {
    return WorkOf(one) / std::max(one.median_ns.value_or(0), 1e-3);
  };
  std::vector<Dot> dots;
  for (const TuneCandidate& one : result.candidates) {
    if (one.status != TuneCandidate::Status::kOk) continue;
    dots.push_back({&one, one.ratio ? 1 / *one.ratio : speed_of(one) / speed_of(*result.best())});
  }
  return dots;
}

size_t PlaceOf(const Dot& dot, const TuneParameter& parameter) {
  return std::ranges::find(parameter.values, ValueIn(*dot.candidate, parameter)) -
         parameter.values.begin();
}

// The best speed at each of the parameter's values.
std::map<size_t, double> Envelope(const std::vector<Dot>& dots, const TuneParameter& parameter) {
  std::map<size_t, double> best;
  for (const Dot& dot : dots) {
    double& speed = best[PlaceOf(dot, parameter)];
    speed = std::max(speed, dot.speed);
  }
  return best;
}

std::string SpeedText(double speed) { return absl::StrFormat("%.0f%%", 100 * speed); }

std::string ParameterChart(const TuneResult& result, const std::vector<Dot>& dots,
                           const TuneParameter& parameter) {
  const std::map<size_t, double> envelope = Envelope(dots, parameter);
  std::vector<double> ticks;
  for (size_t i = 0; i < parameter.values.size(); ++i) ticks.push_back(static_cast<double>(i));
  const auto label = [&](double place) { return parameter.values[static_cast<size_t>(place)]; };
  const double top = std::ranges::max(dots, {}, &Dot::speed).speed;
  results::Chart chart({{-0.5, ticks.back() + 0.5}, label}, {{0, 1.05 * top}, SpeedText}, ticks);
  for (auto from = envelope.begin(), to = std::next(from); to != envelope.end(); from = to++) {
    chart.Line(0, from->first, from->second, to->first, to->second);
  }
  // The best is drawn last. The golden ratio spreads the dots of one value evenly.
  for (size_t i = std::min(dots.size(), kMostDots); i-- > 0;) {
    const TuneCandidate& one = *dots[i].candidate;
    const double aside = 0.3 * (std::fmod(0.5 + 0.618 * static_cast<double>(i), 1) - 0.5);
    chart.Dot(i == 0 ? 1 : 0, PlaceOf(dots[i], parameter) + aside, dots[i].speed, i == 0 ? 5 : 2.5,
              Cat(DefinesText(result.parameters, one.defines), ": ",
                  results::TimeText(one.median_ns.value_or(0))));
  }
  return chart.Figure(Cat("Speed by ", parameter.name, ", as a share of the best's"));
}

std::string HeatMap(const std::vector<Dot>& dots, const TuneParameter& down,
                    const TuneParameter& across) {
  using results::Escape;
  std::map<std::pair<size_t, size_t>, double> cells;
  for (const Dot& dot : dots) {
    double& speed = cells[{PlaceOf(dot, down), PlaceOf(dot, across)}];
    speed = std::max(speed, dot.speed);
  }
  std::string html = Cat("<p class=\"dim\">The best speed at each ", Escape(down.name), " and ",
                         Escape(across.name), "</p><div class=\"scroll\"><table><tr><th></th>");
  for (const std::string& value : across.values) {
    html += Cat("<th>", Escape(Cat(across.name, "=", value)), "</th>");
  }
  for (size_t row = 0; row < down.values.size(); ++row) {
    html += Cat("</tr>\n<tr><th>", Escape(Cat(down.name, "=", down.values[row])), "</th>");
    for (size_t column = 0; column < across.values.size(); ++column) {
      const auto cell = cells.find({row, column});
      html += cell == cells.end()
                  ? "<td></td>"
                  : absl::StrFormat(
                        R"html(<td style="background:rgba(42,127,193,%.2f)">%s</td>)html",
                        0.75 * std::pow(std::min(cell->second, 1.0), 2), SpeedText(cell->second));
    }
  }
  return html + "</tr></table></div>\n";
}

}  // namespace

std::string PlotSpace(const TuneResult& result) {
  const std::vector<Dot> dots = DotsOf(result);
  // A parameter matters as much as its worst value holds the speed down.
  std::multimap<double, const TuneParameter*> by_effect;
  for (const TuneParameter& parameter : result.parameters) {
    if (parameter.values.size() < 2) continue;
    double worst = 1;
    for (const auto& entry : Envelope(dots, parameter)) worst = std::min(worst, entry.second);
    by_effect.emplace(worst, &parameter);
  }
  std::string charts;
  std::vector<const TuneParameter*> mapped;
  for (const auto& [worst, parameter] : by_effect) {
    charts += ParameterChart(result, dots, *parameter);
    if (parameter->values.size() <= kWidestMap) mapped.push_back(parameter);
  }
  return Cat(mapped.size() < 2 ? "" : HeatMap(dots, *mapped[0], *mapped[1]), "<div class=\"pair\">",
             charts, "</div>\n");
}

}  // namespace farcall::tune
