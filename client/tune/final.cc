#include "client/tune/final.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "common/stats/summary.h"

namespace farcall::tune {
namespace {

// A heat of this many is the last.
constexpr size_t kLastHeat = 3;

// How many heats `count` entrants need at most.
int HeatsFor(size_t count) { return count <= kLastHeat ? 1 : 1 + HeatsFor((count + 1) / 2); }

// `placing` against `leader`, where both were against a third. Their errors are taken to be
// independent, which makes the interval too wide rather than too narrow.
Placing Against(Placing placing, const Placing& leader) {
  const double below =
      std::hypot(std::log(placing.ratio / placing.ci.low), std::log(leader.ci.high / leader.ratio));
  const double above =
      std::hypot(std::log(placing.ci.high / placing.ratio), std::log(leader.ratio / leader.ci.low));
  placing.ratio /= leader.ratio;
  placing.ci = {placing.ratio / std::exp(below), placing.ratio * std::exp(above)};
  return placing;
}

}  // namespace

std::vector<size_t> Qualify(const std::vector<std::vector<BenchResult>>& turns,
                            const std::vector<double>& work) {
  // Within a round the host changes little, and a median forgives one turn that it disturbed.
  std::vector<std::vector<double>> shares(turns.size());
  for (size_t round = 0; round < turns[0].size(); ++round) {
    std::vector<double> costs(turns.size());
    for (size_t i = 0; i < turns.size(); ++i) costs[i] = turns[i][round].min_ns / work[i];
    const double usual = stats::Median(costs);
    for (size_t i = 0; i < turns.size(); ++i) shares[i].push_back(usual > 0 ? costs[i] / usual : 1);
  }
  std::vector<size_t> order(turns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return stats::Median(shares[i]); });
  order.resize(std::min(order.size(), kMostFinalists));
  return order;
}

std::vector<Finalist> RunFinal(const std::vector<double>& work, std::chrono::nanoseconds budget,
                               const HeatRunner& run_heat) {
  std::vector<size_t> left(work.size());
  std::iota(left.begin(), left.end(), 0);
  std::vector<std::map<size_t, Placing>> heats;
  // The sum of each one's log ratios, with each heat weighted by its share of that heat's time.
  std::vector<double> score(work.size());
  while (left.size() > 1) {
    const std::chrono::nanoseconds share = budget / HeatsFor(left.size());
    budget -= share;
    std::vector<Placing> placings = run_heat(left, share);
    std::map<size_t, Placing>& heat = heats.emplace_back();
    for (size_t i = 0; i < left.size(); ++i) {
      Placing& placing = heat[left[i]] = std::move(placings[i]);
      const double scale = work[left[0]] / work[left[i]];
      placing.ratio *= scale;
      placing.ci = {placing.ci.low * scale, placing.ci.high * scale};
      score[left[i]] += std::log(placing.ratio) / static_cast<double>(left.size());
    }
    std::ranges::stable_sort(left, {}, [&](size_t index) { return score[index]; });
    left.resize(left.size() <= kLastHeat ? 1 : (left.size() + 1) / 2);
    const Placing& leader = heat.at(left[0]);
    std::erase_if(left, [&](size_t index) { return Against(heat.at(index), leader).ci.low > 1; });
  }

  const size_t winner = left[0];
  std::vector<Finalist> finalists(work.size());
  for (const std::map<size_t, Placing>& heat : heats) {
    for (const auto& [index, placing] : heat) {
      finalists[index] = {index, Against(placing, heat.at(winner))};
      // The host's speed may have changed between the heats.
      const double then_ns = heat.at(winner).median_ns;
      if (then_ns > 0) {
        finalists[index].placing.median_ns *= heats.back().at(winner).median_ns / then_ns;
      }
    }
  }
  finalists[winner].placing.ci = {1, 1};
  std::ranges::stable_sort(finalists, {}, [&](const Finalist& finalist) {
    return finalist.index == winner ? 0 : finalist.placing.ratio;
  });
  return finalists;
}

}  // namespace farcall::tune
