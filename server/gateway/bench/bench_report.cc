#include "server/gateway/bench/bench_report.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/str_format.h"
#include "common/stats/summary.h"
#include "common/wire/codec.h"

namespace farcall::server {
namespace {

// The length of a stall that came outside the samples, and that none of them comes near, or else 0.
double MissedStallNs(const Side& side) {
  const Stalls stalls = side.sampler->FindStalls();
  return stalls.longest_unsampled_ns > 2 * stalls.longest_sampled_ns ? stalls.longest_unsampled_ns
                                                                     : 0;
}

// By what factor the mean would rise if that stall came once in as many calls as were sampled.
double RiseByMissedStall(const Side& side) {
  const std::vector<double>& samples = side.sample_stats.net_samples();
  const double mean_ns =
      std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
  return 1 + MissedStallNs(side) / std::max(mean_ns * side.sample_stats.calls(), 1.0);
}

// What one side is, next to side A.
struct SideRatio {
  SideRatio(const BenchRequest& request, const Side& a, const Side& b, const Rounds& rounds)
      : blocks(a.sample_stats.samples().size()) {
    // Each interval gets an equal share of the chance that any is wrong.
    const auto intervals = static_cast<double>(request.values.functions.size() - 1);
    ratio = stats::EstimateRatio(a.sample_stats.net_samples(), b.sample_stats.net_samples(),
                                 rounds.ends,
                                 {.confidence = 1 - (1 - request.confidence) / intervals,
                                  .is_sequential = request.controls.repeat() == 0});
    ratio.low /= RiseByMissedStall(a);
    ratio.high *= RiseByMissedStall(b);
    for (size_t i = 0; i < blocks; ++i) {
      disturbed_blocks += a.sample_stats.disturbed()[i] || b.sample_stats.disturbed()[i];
    }
  }

  bool is_trusted() const { return 2 * disturbed_blocks <= blocks; }

  stats::Estimate ratio;
  size_t blocks;
  size_t disturbed_blocks = 0;
};

void WriteComparison(const BenchRequest& request, const SideRatio& found, v1::BenchReport& report) {
  report.set_ratio(found.ratio.value);
  report.set_ratio_low(found.ratio.low);
  report.set_ratio_high(found.ratio.high);
  report.set_margin(request.margin);
  report.set_confidence(request.confidence);
  if (found.is_trusted()) {
    report.set_verdict(
        static_cast<v1::BenchReport::Verdict>(stats::Judge(found.ratio, request.margin)));
  } else {
    report.set_verdict_withheld(true);
    report.add_warnings(Cat("other processes took the CPU in ", found.disturbed_blocks, " of ",
                            found.blocks, " blocks, so there is no verdict"));
  }
}

void WriteWarnings(const Side& side, v1::Timing& timing) {
  for (const std::string& warning : side.findings.warnings) timing.add_warnings(warning);
  if (side.sampler->warmup().cut_short()) {
    timing.add_warnings(
        "the times were still falling when the warm-up ended; raise the budget or the warm-up");
  }
  if (const double stall_ns = MissedStallNs(side); stall_ns > 0) {
    timing.add_warnings(absl::StrFormat(
        "it stalled for %.0f ms outside the samples; raise the budget to see if that recurs",
        stall_ns / 1e6));
  }
  if (side.placement_effect) {
    timing.add_warnings(absl::StrFormat(
        "its time depends on placement: it takes %.0f%% longer with its tensors and stack at some "
        "addresses than at others",
        100 * *side.placement_effect));
  }
}

// `returned` is a scalar or a short string, and so needs neither data nor handles.
void WriteReturned(ArgValue returned, v1::Timing& timing) {
  if (returned.is_null()) return;
  std::string no_data;
  const auto no_objects = [](ArgValue, v1::Value*) { return absl::OkStatus(); };
  wire::ValueEncoder(no_data, no_objects).Encode(returned, timing.mutable_returned()).IgnoreError();
}

void WriteMethod(const Side& side, const Rounds& rounds, v1::Timing& timing) {
  const stats::Estimate mean =
      stats::EstimateMean(side.sample_stats.net_samples(), stats::kMedianConfidence, rounds.ends);
  timing.set_net_mean_ns(mean.value);
  timing.set_net_mean_low_ns(mean.low);
  timing.set_net_mean_high_ns(mean.high * RiseByMissedStall(side));
  for (const std::string& name : side.bound->restored()) timing.add_restored(name);
  for (const std::string& name : side.bound->shuffled()) timing.add_shuffled(name);
  timing.set_rounds(std::set(rounds.placements.begin(), rounds.placements.end()).size());
  timing.set_workers(side.workers);
  if (side.placement_effect) timing.set_placement_effect(*side.placement_effect);
  timing.set_number(side.sampler->number());
  timing.set_warmup_calls(1 + side.sampler->warmup_calls());
  timing.set_checks(side.findings.checks);
  WriteReturned(side.findings.returned, timing);
  timing.mutable_dimensions()->insert(side.bound->dimensions().begin(),
                                      side.bound->dimensions().end());
  if (const RuntimeInUse& runtime = side.bound->runtime(); !runtime.name.empty()) {
    timing.mutable_conditions()->set_runtime(runtime.name);
    if (runtime.threads != 0) timing.mutable_conditions()->set_threads(runtime.threads);
  }
}

}  // namespace

bool IsAnswered(const BenchRequest& request, const Lineup& lineup, const Rounds& rounds) {
  const Side& a = lineup.sides().front();
  if (!request.compares()) {
    return stats::IsPrecise(a.sample_stats.samples(), a.sample_stats.net_samples(), rounds.ends,
                            request.precision);
  }
  return std::ranges::all_of(lineup.sides().subspan(1), [&](const Side& b) {
    const SideRatio found(request, a, b, rounds);
    if (!found.is_trusted()) return false;
    if (!request.controls.has_gate()) return stats::IsDecided(found.ratio, request.margin);
    const double limit = 1 + request.controls.gate();
    return found.ratio.high < limit || found.ratio.low > limit;
  });
}

v1::BenchReport WriteReport(const BenchRequest& request, const Lineup& lineup, const Rounds& rounds,
                            stats::Stop stop, const DeviceLease& lease,
                            const v1::ServerInfo& machine) {
  const std::span<const Side> sides = lineup.sides();
  // A function's threads are at work during its warm-up and checks too.
  double cpus = 1;
  for (const Side& side : sides) cpus = std::max(cpus, side.sample_stats.cpus_used());
  v1::BenchReport report;
  for (size_t i = 0; i < sides.size(); ++i) {
    v1::BenchReport& part = i < 2 ? report : *report.add_further();
    v1::Timing& timing = *part.add_timings();
    WriteWarnings(sides[i], timing);
    for (const std::string& warning : lineup.warnings()) timing.add_warnings(warning);
    sides[i].sample_stats.Write(machine, lease, cpus * lease.spent_ns(), rounds.ends, timing);
    WriteMethod(sides[i], rounds, timing);
    timing.set_stop_reason(static_cast<v1::Timing::StopReason>(stop));
    if (i > 0) WriteComparison(request, SideRatio(request, sides[0], sides[i], rounds), part);
  }
  return report;
}

}  // namespace farcall::server
