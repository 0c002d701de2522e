#include "client/suite/baseline.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "client/suite/json.h"
#include "client/workload/refuse.h"
#include "common/stats/summary.h"

namespace farcall::suite {
namespace {

// The half-width of a result's interval, as a log ratio, at another confidence. It came from the
// means of a few rounds, so it widens as Student's distribution does.
double HalfWidth(const BenchResult& result, double confidence) {
  const Interval ci = result.net_mean_ci_ns.value_or(result.ci_ns);
  const size_t degrees = std::clamp<size_t>(result.rounds > 1 ? result.rounds : 20, 2, 100) - 1;
  return std::log(ci.high / ci.low) / 2 * stats::StudentQuantile(degrees, confidence) /
         stats::StudentQuantile(degrees, stats::kMedianConfidence);
}

double MeanOf(const BenchResult& result) { return result.net_mean_ns.value_or(result.median_ns); }

std::string JobText(const Record& record) {
  const std::string& controls = record.sides.back().controls;
  return AsUtf8(Cat(absl::StrJoin(record.arguments, " "), controls.empty() ? "" : " ", controls));
}

}  // namespace

Baseline::Baseline(const std::filesystem::path& file) : file_(file.string()) {
  for (const SuiteRow& row : ReadRows(file)) rows_.emplace(row.name, row);
}

void Baseline::RequireDevice(const std::string& name, const std::string& device) const {
  if (!Has(name) || rows_.at(name).device == AsUtf8(device)) return;
  Refuse("the baseline ", file_, " is from another device: '", rows_.at(name).device, "', not '",
         device, "'; make one on this device, or compare with a revision");
}

void Baseline::CompareWith(const SuiteRow& row, double margin, double confidence,
                           Record& record) const {
  const Record& stored = *rows_.at(row.name).record;
  if (JobText(stored) != JobText(record)) {
    Refuse("the baseline is of '", JobText(stored), "', not of '", JobText(record), "'");
  }
  if (rows_.at(row.name).inputs != AsUtf8(row.inputs))
    Refuse("the baseline's arguments held other data");
  const BenchResult& before = stored.sides.back().result;
  const BenchResult& now = record.sides[0].result;
  const double ratio = MeanOf(now) / MeanOf(before);
  const double spread =
      std::exp(std::hypot(HalfWidth(before, confidence), HalfWidth(now, confidence)));
  if (!std::isfinite(ratio * spread)) Refuse("a time of zero gives no ratio");
  const stats::Estimate estimate = {ratio, ratio / spread, ratio * spread};
  Comparison comparison = {.ratio = ratio,
                           .ci = {estimate.low, estimate.high},
                           .verdict = static_cast<Verdict>(stats::Judge(estimate, margin))};
  comparison.margin = margin;
  comparison.confidence = confidence;
  record.comparison = std::move(comparison);
  record.sides.insert(record.sides.begin(), stored.sides.back());
  record.sides[0].module += Cat(" [", file_, "]");
}

}  // namespace farcall::suite
