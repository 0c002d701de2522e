#include "server/gateway/bench/sample_stats.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "common/stats/summary.h"

namespace farcall::server {
namespace {

// What earns a warning. Each is well above what a quiet machine shows.
constexpr double kMostWaiting = 0.05;
constexpr double kMostSteal = 0.05;
constexpr double kMostLoad = 0.25;
constexpr double kMostSpread = 0.10;
constexpr double kMostDrift = 0.05;
// /proc/stat counts in ticks of 10 ms, and says nothing useful about less than this.
constexpr double kLeastCpuTimeNs = 100e6;

// Asking an idle accelerator whether it has finished takes a few microseconds.
constexpr double kMostStrayNs = 20e3;
constexpr double kMostStrayShare = 0.02;
constexpr size_t kLongestName = 200;

constexpr const char* kCounters[] = {"cycles", "instructions", "cache_misses", "branch_misses"};

std::string Percent(double fraction) { return absl::StrFormat("%.0f%%", 100 * fraction); }

// Only what is known, and of a bounded size: it comes from the worker.
void TakeReadings(const v1::Conditions& from, v1::Conditions& to) {
  if (!from.has_accelerator()) return;
  const auto printable = [](const std::string& text) {
    return absl::CHexEscape(text.substr(0, kLongestName));
  };
  to.set_accelerator(printable(from.accelerator()));
  if (from.has_accelerator_frequency_hz())
    to.set_accelerator_frequency_hz(from.accelerator_frequency_hz());
  if (from.has_accelerator_memory_frequency_hz()) {
    to.set_accelerator_memory_frequency_hz(from.accelerator_memory_frequency_hz());
  }
  if (from.has_accelerator_temperature_c())
    to.set_accelerator_temperature_c(from.accelerator_temperature_c());
  if (from.has_accelerator_throttling())
    to.set_accelerator_throttling(printable(from.accelerator_throttling()));
}

}  // namespace

bool IsDisturbed(const BatchTimes& measured) {
  const uint64_t taken_ns = std::min(measured.reported.wait_ns(), measured.reported.noise_ns());
  return static_cast<double>(taken_ns) > kMostWaiting * measured.outer_ns;
}

void SampleStats::Add(const BatchTimes& measured) {
  const ipc::Lap& reported = measured.reported;
  for (const char* name : kCounters) {
    const auto count = reported.counters().find(name);
    if (count != reported.counters().end()) counters_[name] += static_cast<double>(count->second);
  }
  if (!reported.counters().empty()) counted_calls_ += static_cast<double>(measured.times);
  samples_.push_back(measured.call_ns());
  net_samples_.push_back(measured.net_call_ns());
  disturbed_.push_back(IsDisturbed(measured));
  calls_ += static_cast<double>(measured.times);
  elapsed_ns_ += measured.outer_ns;
  cpu_ns_ += static_cast<double>(reported.cpu_ns());
  if (!reported.has_wait_ns()) wait_ns_.reset();
  if (wait_ns_) *wait_ns_ += static_cast<double>(reported.wait_ns());
  preemptions_ += reported.preemptions();
  cpu_ = static_cast<int>(reported.cpu());
  with_stray_work_ += static_cast<double>(reported.stray_ns()) >
                      kMostStrayNs + kMostStrayShare * static_cast<double>(reported.timed_ns());
  TakeReadings(reported.conditions(), accelerator_);
}

void SampleStats::WriteConditions(const v1::ServerInfo& machine, const DeviceLease& lease,
                                  v1::Conditions& conditions) const {
  conditions = accelerator_;
  conditions.set_cpu(machine.cpu().name());
  conditions.set_emulated(machine.target().emulated());
  ReadSensors("/sys", cpu_, conditions);
  if (const CpuTimes& times = lease.cpu_times(); times.total >= kLeastCpuTimeNs) {
    conditions.set_steal_fraction(times.steal / times.total);
  }
  if (wait_ns_ && elapsed_ns_ > 0) conditions.set_wait_fraction(*wait_ns_ / elapsed_ns_);
  conditions.set_context_switches(preemptions_);
  // Otherwise the counts are of another kind of core than most of the times.
  if (2 * counted_calls_ <= calls_) return;
  for (const auto& [name, count] : counters_) {
    (*conditions.mutable_counters())[name] = count / counted_calls_;
  }
}

void SampleStats::Write(const v1::ServerInfo& machine, const DeviceLease& lease, double own_cpu_ns,
                        std::span<const size_t> round_ends, v1::Timing& timing) const {
  const stats::Summary summary = stats::Summarize(samples_, round_ends);
  timing.mutable_samples_ns()->Assign(samples_.begin(), samples_.end());
  timing.set_median_ns(summary.median.value);
  timing.set_median_low_ns(summary.median.low);
  timing.set_median_high_ns(summary.median.high);
  timing.set_mean_ns(summary.mean);
  timing.set_iqr_ns(summary.iqr);
  timing.set_outliers(summary.outliers);
  WriteConditions(machine, lease, *timing.mutable_conditions());

  const auto warn = [&](const auto&... pieces) { timing.add_warnings(Cat(pieces...)); };
  const v1::Conditions& conditions = timing.conditions();
  const CpuTimes& times = lease.cpu_times();
  const double load = lease.spent_ns() < kLeastCpuTimeNs || times.total < kLeastCpuTimeNs
                          ? 0
                          : (times.busy - own_cpu_ns) / times.total;
  if (conditions.emulated()) warn("the CPU is emulated, so these times say nothing of a real one");
  if (conditions.wait_fraction() > kMostWaiting) {
    warn("competing load: the function waited for a CPU ", Percent(conditions.wait_fraction()),
         " of the time");
  }
  if (load > kMostLoad) {
    warn("competing load: other processes used ", Percent(load), " of the machine");
  }
  if (conditions.steal_fraction() > kMostSteal) {
    warn("competing load: the hypervisor gave ", Percent(conditions.steal_fraction()),
         " of the time to other machines");
  }
  if (conditions.has_accelerator_throttling()) {
    warn("the accelerator's clocks were held down by ", conditions.accelerator_throttling());
  }
  if (lease.overran()) {
    warn("a sample outlasted its turn of ", DeviceScheduler::kLongestTurn.count(),
         " s, so other sessions ran during it");
  }
  if (samples_.size() < stats::kFewestForMedian) {
    warn("a 95% interval needs ", stats::kFewestForMedian, " samples; this one is the range of ",
         samples_.size());
  } else if (summary.iqr > kMostSpread * summary.median.value && summary.median.value > 0) {
    warn("the times vary: the middle half spans ", Percent(summary.iqr / summary.median.value),
         " of the median");
  }
  if (std::abs(summary.drift) > kMostDrift) {
    warn("the times drifted: the last third is ", Percent(std::abs(summary.drift)),
         summary.drift > 0 ? " slower" : " faster", " than the first");
  }
}

}  // namespace farcall::server
