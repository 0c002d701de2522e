#include "server/gateway/bench/benchmark.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "common/stats/summary.h"
#include "common/wire/codec.h"
#include "server/gateway/bench/checker.h"
#include "server/gateway/bench/sample_stats.h"
#include "server/gateway/bench/sampler.h"

namespace farcall::server {
namespace {

constexpr double kDefaultPrecision = 0.01;
constexpr double kDefaultBudgetNs = 2e9;
constexpr size_t kFewestSamples = 3;
constexpr uint64_t kLongestNs = Duration(std::chrono::hours(24)).count();
constexpr uint32_t kMostThreads = 4096;
constexpr double kRounds = 20;
// A new worker starts afresh, so a short round would never meet a cost that comes only once in many
// calls. The first round is longer, to look for one.
constexpr double kFirstRoundShare = 0.25;
// A check on fresh inputs follows this much sampling, on average, and all of them together take no
// more than this share of the time.
constexpr double kNsBetweenChecks = 60e6;
constexpr double kMostTimeInChecks = 0.25;

absl::Status Validate(const v1::Bench& request, const BenchValues& values) {
  std::vector<RetValue> functions = values.functions;
  if (values.reference) functions.push_back(*values.reference);
  for (const RetValue& function : functions) {
    const WorkerObject* record = WorkerObject::Of(function);
    if (record == nullptr || record->kind != v1::Object::FUNCTION) {
      return BadArgument(WorkerObject::NameOf(function), " cannot be called");
    }
  }
  const v1::BenchControls& controls = request.controls();
  const std::tuple<const char*, uint64_t, uint64_t> limits[] = {
      {"number", controls.number(), stats::kMaxNumber},
      {"repeat", controls.repeat(), stats::kMaxSamples},
      {"threads", controls.threads(), kMostThreads},
      {"the budget, in ns,", controls.budget_ns(), kLongestNs},
      {"min_repeat, in ns,", controls.min_repeat_ns(), kLongestNs},
      {"the cool-down, in ns,", controls.cooldown_ns(), kLongestNs}};
  for (const auto& [name, given, most] : limits) {
    if (given > most) return BadArgument(name, " may be ", most, " at most, but is ", given);
  }
  if (std::isnan(controls.precision()) || controls.precision() < 0 || controls.precision() >= 1) {
    return BadArgument("precision must be a fraction, such as 0.01, but is ", controls.precision());
  }
  if (request.has_other() && controls.repeat() != 0 && controls.repeat() < stats::kFewestForRatio) {
    return BadArgument("a comparison needs a repeat of ", stats::kFewestForRatio, " or more");
  }
  if (controls.in_place() && (request.has_other() || values.reference || !values.expected.empty() ||
                              controls.fresh_worker() || controls.threads() != 0)) {
    return BadArgument(
        "in_place cannot go with a comparison, a check, a thread count or a fresh "
        "worker, which all need copies of the tensors");
  }
  return absl::OkStatus();
}

stats::Tolerance ToleranceOf(const v1::Bench& request) {
  return {request.has_rtol() ? std::optional(request.rtol()) : std::nullopt,
          request.has_atol() ? std::optional(request.atol()) : std::nullopt};
}

BoundFunction::Options OptionsOf(const v1::BenchControls& controls, const BenchValues& values,
                                 DLDevice device) {
  BoundFunction::Options options = {
      .may_share_worker = !controls.fresh_worker() && controls.threads() == 0,
      .device = device,
      .in_place = controls.in_place()};
  options.own_worker =
      controls.fresh_worker() || controls.threads() != 0 ||
      (values.functions.size() == 2 && std::ranges::all_of(values.functions, IsPortable) &&
       std::ranges::all_of(values.arguments, IsPortable));
  for (const char* runtime : {"OMP", "OPENBLAS", "MKL", "TVM"}) {
    if (controls.threads() == 0) break;
    options.environment.push_back(Cat(runtime, "_NUM_THREADS=", controls.threads()));
  }
  options.threads = controls.threads();
  options.bind.set_restore_in_place(controls.in_place() || controls.cold_cache());
  options.bind.set_counters(!controls.in_place());
  *options.bind.mutable_cpus() = controls.cpus();
  return options;
}

// The accelerator that the request names, or the first that has one of the tensors, or the CPU.
DLDevice PlaceOf(const v1::Bench& request, const std::vector<RetValue>& arguments) {
  DLDevice place = request.has_device() ? wire::Decode(request.device()).value_or(kCpu) : kCpu;
  MapObjects(List::Of(arguments), [&](ArgValue object) {
    if (place.device_type == kDLCPU && object.IsObjectRef<Tensor>()) {
      place = object.As<Tensor>().device();
    }
    return RetValue();
  }).IgnoreError();
  return place;
}

bool IsKernel(ArgValue function) {
  const auto* source = std::get_if<FunctionSource>(&WorkerObject::Of(function)->recipe);
  return source != nullptr && source->request.has_launch();
}

// One of the functions, through all the rounds.
struct Side {
  RetValue function;
  std::string label;  // What begins its errors in a comparison.
  Sampler sampler;
  std::unique_ptr<BoundFunction> bound;
  Findings findings;
  SampleStats sample_stats;
  std::optional<size_t> first_changed;  // How many inputs its very first call changed.
  bool restores_outputs = false;
};

// The length of a stall that came outside the samples, and that none of them comes near, or else 0.
double MissedStallNs(const Side& side) {
  const LongestStalls stalls = side.sampler.FindStalls();
  return stalls.unsampled_ns > 2 * stalls.sampled_ns ? stalls.unsampled_ns : 0;
}

// By what factor the mean would rise if that stall came once in as many calls as were sampled.
double RiseByMissedStall(const Side& side) {
  const SampleStats& sampled = side.sample_stats;
  const double mean_ns = stats::EstimateMean(sampled.net_samples(), stats::kMedianConfidence).value;
  return 1 + MissedStallNs(side) / (mean_ns * sampled.calls());
}

class Benchmark {
 public:
  Benchmark(const v1::Bench& request, const BenchValues& values, OperationContext context,
            Executor& home, ScheduledHooks& hooks)
      : controls_(request.controls()),
        reference_on_device_(request.reference_on_device()),
        values_(values),
        home_(home),
        options_(OptionsOf(controls_, values, PlaceOf(request, values.arguments))),
        lease_(hooks, options_.device, context, request.progress()),
        checker_(home.budget(), ToleranceOf(request), random_()) {
    if (request.has_device()) *options_.bind.mutable_device() = request.device();
    if (controls_.budget_ns() != 0) budget_ns_ = static_cast<double>(controls_.budget_ns());
    if (context.timeout != Duration::zero()) {
      budget_ns_ = std::min(budget_ns_, static_cast<double>(context.timeout.count()) / 2);
    }
  }

  absl::StatusOr<v1::BenchReport> Run(const v1::ServerInfo& machine) {
    FARCALL_RETURN_IF_ERROR(checker_.Expect(values_.expected));
    PlanRestarts();
    FARCALL_RETURN_IF_ERROR(lease_.Begin());
    Report(v1::BenchProgress::WARMING_UP, 0);
    if (values_.reference) FARCALL_RETURN_IF_ERROR(StartReference(*values_.reference));
    FARCALL_ASSIGN_OR_RETURN(stats::Stop stop, Measure());
    // If the timed calls could profit from what earlier ones left, the samples are thrown away.
    if (restores() && std::ranges::any_of(sides_, [](const Side& side) {
          return side.findings.changed_inputs.size() > side.first_changed ||
                 side.findings.may_skip_work;
        })) {
      FARCALL_ASSIGN_OR_RETURN(stop, Measure());
    }
    lease_.End();
    return Write(machine, stop);
  }

 private:
  bool comparing() const { return sides_.size() == 2; }
  // As in TVM's time_evaluator: the function is called as often as was asked, and once more.
  bool fixed() const { return controls_.number() != 0 && controls_.repeat() != 0; }

  bool restores() const {
    return controls_.has_restore() ? controls_.restore() : !controls_.in_place();
  }

  // All of a benchmark but its report. From an earlier try it keeps only what to restore.
  absl::StatusOr<stats::Stop> Measure() {
    std::deque<Side> sides;
    for (const RetValue& function : values_.functions) {
      const char* label = values_.functions.size() == 1 ? "" : sides.empty() ? "A" : "B";
      Side& side = sides.emplace_back(Side{function, label, {controls_, budget_ns_ / 2}});
      if (sides_.empty()) continue;
      const Findings& earlier = sides_[sides.size() - 1].findings;
      side.findings.changed_inputs = earlier.changed_inputs;
      side.restores_outputs = earlier.may_skip_work;
    }
    sides_ = std::move(sides);
    order_.clear();
    for (Side& side : sides_) order_.push_back(&side);
    round_ends_.clear();
    disturbed_blocks_ = 0;

    const double setup_began_ns = lease_.spent_ns();
    FARCALL_RETURN_IF_ERROR(ForEachSide([this](Side& side) { return SetUp(side); }));
    const double setup_ns = lease_.spent_ns() - setup_began_ns;
    if (!fixed()) FARCALL_RETURN_IF_ERROR(WarmUp());
    FARCALL_ASSIGN_OR_RETURN(const stats::Stop stop, TakeSamples(setup_ns));
    FARCALL_RETURN_IF_ERROR(ForEachSide([this](Side& side) { return Verify(side); }));
    return stop;
  }

  // In a new random order each time. The side that waits is stopped.
  absl::Status ForEachSide(absl::FunctionRef<absl::Status(Side&)> step) {
    std::shuffle(order_.begin(), order_.end(), random_);
    for (Side* side : order_) {
      const absl::Status status = step(*side);
      if (!status.ok()) return comparing() ? WithContext(status, side->label) : status;
      if (comparing()) side->bound->Suspend();
    }
    return absl::OkStatus();
  }

  // A module that may have state stays in the session's worker if it can. If not, the result says
  // so.
  void PlanRestarts() {
    std::vector<RetValue> functions = values_.functions;
    if (values_.reference) functions.push_back(*values_.reference);
    options_.restarts = ModuleRestarts(functions, controls_.fresh_worker());
    const auto announce = [&](std::span<const RetValue> restarted, std::string_view outcome) {
      const std::string doubt = options_.restarts.AllowDoubtful(restarted, values_.arguments);
      if (!doubt.empty()) restart_warnings_.push_back(Cat(doubt, outcome));
      return !doubt.empty();
    };
    if (controls_.threads() != 0) {
      announce(values_.functions, ", but a thread count needs a new process, with fresh globals");
    } else if (options_.own_worker) {
      options_.own_worker = !announce(values_.functions,
                                      ", so the functions ran in the session's own worker, where "
                                      "they share memory and globals");
    }
    if (values_.reference) {
      announce({&functions.back(), 1},
               ", but the reference needs a new process, with fresh globals");
    }
  }

  absl::Status StartReference(ArgValue function) {
    const BoundFunction::Options options = {
        .own_worker = true,
        .restarts = options_.restarts,
        .may_share_worker = true,
        .device = options_.device,
        .on_host = !reference_on_device_ && !IsKernel(function)};
    auto made = BoundFunction::Create(home_, lease_, function, values_.arguments, options);
    if (!made.ok()) return WithContext(made.status(), "the reference");
    worker_is_shared_ |= !(*made)->has_own_worker();
    checker_.SetReference(*std::move(made));
    return absl::OkStatus();
  }

  // Binds the function, and makes its first call.
  absl::Status SetUp(Side& side) {
    side.bound.reset();
    FARCALL_ASSIGN_OR_RETURN(side.bound, BoundFunction::Create(home_, lease_, side.function,
                                                               values_.arguments, options_));
    if (options_.own_worker && !side.bound->has_own_worker()) {
      options_.own_worker = false;
      worker_is_shared_ = true;
    }
    if (!controls_.in_place()) {
      FARCALL_RETURN_IF_ERROR(checker_.CheckKnown(*side.bound, side.findings).status());
    }
    if (!side.first_changed) side.first_changed = side.findings.changed_inputs.size();
    if (restores())
      side.bound->RestoreBeforeEachCall(side.findings.changed_inputs, side.restores_outputs);
    if (!controls_.in_place()) return absl::OkStatus();
    ipc::Batch batch;
    batch.set_times(1);
    return side.bound->Time(batch).status();
  }

  absl::Status WarmUp() {
    const double began_ns = lease_.spent_ns();
    for (std::set<const Side*> warm; warm.size() < sides_.size();) {
      FARCALL_RETURN_IF_ERROR(lease_.Share().status());
      FARCALL_RETURN_IF_ERROR(ForEachSide([&](Side& side) {
        FARCALL_ASSIGN_OR_RETURN(const bool over,
                                 side.sampler.WarmUp(*side.bound, lease_.spent_ns() - began_ns));
        if (over) warm.insert(&side);
        return absl::OkStatus();
      }));
    }
    // Each batch starts a little cold, and close rivals must spread that over as many calls.
    const uint64_t a = sides_.front().sampler.number();
    const uint64_t b = sides_.back().sampler.number();
    if (std::max(a, b) <= 2 * std::min(a, b)) {
      for (Side& side : sides_) side.sampler.set_number(std::max(a, b));
    }
    return absl::OkStatus();
  }

  // How long a round should last, with its setting up. Infinite if there is to be only one.
  double RoundNs(double setup_ns, double left_ns) const {
    if (!comparing() || !options_.own_worker || controls_.repeat() != 0) return HUGE_VAL;
    const double later_ns = (1 - kFirstRoundShare) * left_ns;
    const double round_ns = std::max(later_ns / kRounds, 2 * setup_ns);
    return 1 + later_ns / round_ns >= stats::kFewestForRatio ? round_ns : HUGE_VAL;
  }

  // Whether some side's worker has stalled once, or has been very slow now and then, and not
  // through the host's noise.
  bool MayHaveRecurringCost() const {
    return std::ranges::any_of(sides_, [](const Side& side) {
      const LongestStalls stalls = side.sampler.FindStalls();
      if (stalls.sampled_ns > 0 || stalls.unsampled_ns > 0) return true;
      std::vector<double> times = side.sample_stats.net_samples();
      const std::span<const double> earlier = side.sampler.warmup().settled_samples();
      times.insert(times.begin(), earlier.begin(), earlier.end());
      return stats::CountSpikes(times) >= 2;
    });
  }

  absl::StatusOr<stats::Stop> TakeSamples(double setup_ns) {
    const double began_ns = lease_.spent_ns();
    const double left_ns = std::max(budget_ns_ - began_ns, budget_ns_ / 2);
    const double precision = controls_.precision() == 0 ? kDefaultPrecision : controls_.precision();
    stats::StoppingRule rule({.precision = comparing() ? 0 : precision,
                              .budget_ns = left_ns,
                              .repeat = controls_.repeat(),
                              .fewest = comparing() ? stats::kFewestForRatio : kFewestSamples});
    const double round_ns = RoundNs(setup_ns, left_ns);
    const std::vector<double>& samples = sides_.front().sample_stats.samples();
    for (double round_end_ns = std::max(round_ns, kFirstRoundShare * left_ns);;) {
      FARCALL_ASSIGN_OR_RETURN(const double block_ns, TakeBlock());
      const double elapsed_ns = lease_.spent_ns() - began_ns;
      const std::optional<stats::Stop> stop =
          rule.Check(samples, elapsed_ns, sides_.front().sample_stats.net_samples());
      // Only a worker that lives on pays such a cost at its true rate.
      if (elapsed_ns >= round_end_ns && round_ends_.empty() && MayHaveRecurringCost())
        round_end_ns = HUGE_VAL;
      const bool round_over = elapsed_ns >= round_end_ns;
      if (stop || round_over) round_ends_.push_back(samples.size());
      if (stop) return *stop;
      Report(v1::BenchProgress::SAMPLING, rule.Fraction(samples.size(), elapsed_ns));
      FARCALL_RETURN_IF_ERROR(round_over ? NextRound() : MaybeCheck(block_ns, elapsed_ns));
      if (round_over) {
        // However long the setting up took, the samples get as long.
        const double cost_ns = lease_.spent_ns() - began_ns - elapsed_ns;
        round_end_ns = std::max(round_end_ns + round_ns, elapsed_ns + 2 * cost_ns);
      }
      FARCALL_RETURN_IF_ERROR(Rest(samples.size()));
    }
  }

  // One sample of each side, on one CPU. Gives the time that they took.
  absl::StatusOr<double> TakeBlock() {
    std::optional<uint32_t> cpu;
    double block_ns = 0;
    bool disturbed = false;
    FARCALL_RETURN_IF_ERROR(ForEachSide([&](Side& side) {
      FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, side.sampler.Sample(*side.bound, cpu));
      side.sample_stats.Add(measured);
      cpu = measured.reported.cpu();
      block_ns += measured.outer_ns;
      disturbed |= IsDisturbed(measured);
      return absl::OkStatus();
    }));
    disturbed_blocks_ += disturbed;
    return block_ns;
  }

  absl::Status NextRound() {
    FARCALL_RETURN_IF_ERROR(ForEachSide([this](Side& side) { return SetUp(side); }));
    return ForEachSide([](Side& side) {
      return side.sampler.WarmUpAgain(*side.bound, side.sample_stats.samples());
    });
  }

  absl::Status MaybeCheck(double block_ns, double elapsed_ns) {
    if (!checker_.has_reference() || checking_ns_ > kMostTimeInChecks * elapsed_ns ||
        !std::bernoulli_distribution(std::min(0.5, block_ns / kNsBetweenChecks))(random_)) {
      return absl::OkStatus();
    }
    const double began_ns = lease_.spent_ns();
    FARCALL_RETURN_IF_ERROR(ForEachSide([this](Side& side) {
      FARCALL_RETURN_IF_ERROR(checker_.CheckFresh(*side.bound, side.findings));
      return side.sampler.Refill(*side.bound);
    }));
    checking_ns_ += lease_.spent_ns() - began_ns;
    return absl::OkStatus();
  }

  // Between blocks: the cool-down, and other sessions' turns.
  absl::Status Rest(size_t taken) {
    if ((taken - 1) % std::max<uint64_t>(controls_.repeats_to_cooldown(), 1) == 0) {
      FARCALL_RETURN_IF_ERROR(lease_.Pause(Duration(controls_.cooldown_ns())));
    }
    FARCALL_ASSIGN_OR_RETURN(const bool shared, lease_.Share());
    if (!shared || fixed()) return absl::OkStatus();
    return ForEachSide([](Side& side) { return side.sampler.Refill(*side.bound); });
  }

  absl::Status Verify(Side& side) {
    if (side.sample_stats.leaves_work()) {
      return Failure(ErrorKind::kWrongResult, side.bound->name(),
                     " leaves work on another stream, so its time would leave that out; launch on "
                     "StreamOf(device), or make that stream wait for the others");
    }
    FARCALL_RETURN_IF_ERROR(side.sampler.Audit(*side.bound, !fixed() || checker_.judges()));
    return checker_.CheckLast(*side.bound, stats::Median(side.sample_stats.samples()),
                              side.findings);
  }

  void Report(v1::BenchProgress::Phase phase, double fraction) {
    if (!lease_.report_due()) return;
    v1::BenchProgress progress;
    progress.set_phase(phase);
    progress.set_fraction(fraction);
    if (phase == v1::BenchProgress::SAMPLING) {
      const std::vector<double>& samples = sides_.front().sample_stats.samples();
      progress.set_samples(samples.size());
      progress.set_median_ns(stats::Median(samples));
    }
    lease_.Report(std::move(progress));
  }

  v1::BenchReport Write(const v1::ServerInfo& machine, stats::Stop stop) const {
    // A function's threads are at work during its warm-up and checks too.
    const double own_cpu_ns = lease_.spent_ns() * std::max(sides_.front().sample_stats.cpus_used(),
                                                           sides_.back().sample_stats.cpus_used());
    v1::BenchReport report;
    for (const Side& side : sides_) {
      v1::Timing& timing = *report.add_timings();
      for (const std::string& warning : side.findings.warnings) timing.add_warnings(warning);
      if (side.sampler.warmup().cut_short()) {
        timing.add_warnings(
            "the times were still falling when the warm-up ended; raise the budget");
      }
      if (const double stall_ns = MissedStallNs(side); stall_ns > 0) {
        timing.add_warnings(absl::StrFormat(
            "it stalled for %.0f ms outside the samples; raise the budget to see if that recurs",
            stall_ns / 1e6));
      }
      for (const std::string& warning : restart_warnings_) timing.add_warnings(warning);
      if (worker_is_shared_) {
        timing.add_warnings(Cat(ToString(options_.device),
                                " admits only one process, so the functions ran in the ",
                                "session's own worker, where they share memory and globals"));
      }
      side.sample_stats.Write(machine, lease_, own_cpu_ns, timing);
      const stats::Estimate mean = stats::EstimateMean(side.sample_stats.net_samples(),
                                                       stats::kMedianConfidence, round_ends_);
      timing.set_net_mean_ns(mean.value);
      timing.set_net_mean_low_ns(mean.low);
      timing.set_net_mean_high_ns(mean.high * RiseByMissedStall(side));
      for (const std::string& name : side.bound->restored()) timing.add_restored(name);
      timing.set_number(side.sampler.number());
      timing.set_warmup_calls(1 + side.sampler.warmup_calls());
      timing.set_checks(side.findings.checks);
      timing.set_stop_reason(static_cast<v1::Timing::StopReason>(stop));
      timing.mutable_dimensions()->insert(side.bound->dimensions().begin(),
                                          side.bound->dimensions().end());
      if (const auto& [runtime, threads] = side.bound->runtime(); !runtime.empty()) {
        timing.mutable_conditions()->set_runtime(runtime);
        timing.mutable_conditions()->set_threads(threads);
      }
    }
    if (comparing()) WriteComparison(report);
    return report;
  }

  void WriteComparison(v1::BenchReport& report) const {
    const std::vector<double>& a = sides_.front().sample_stats.net_samples();
    stats::Estimate ratio =
        stats::EstimateRatio(a, sides_.back().sample_stats.net_samples(), round_ends_);
    ratio.low /= RiseByMissedStall(sides_.front());
    ratio.high *= RiseByMissedStall(sides_.back());
    report.set_ratio(ratio.value);
    report.set_ratio_low(ratio.low);
    report.set_ratio_high(ratio.high);
    if (2 * disturbed_blocks_ <= a.size()) {
      report.set_verdict(static_cast<v1::BenchReport::Verdict>(stats::Judge(ratio)));
    } else {
      report.set_verdict_withheld(true);
      report.add_warnings(Cat("other processes took the CPU in ", disturbed_blocks_, " of ",
                              a.size(), " blocks, so there is no verdict"));
    }
  }

  const v1::BenchControls& controls_;
  const bool reference_on_device_;
  const BenchValues& values_;
  Executor& home_;
  BoundFunction::Options options_;
  double budget_ns_ = kDefaultBudgetNs;
  std::mt19937_64 random_{std::random_device()()};
  DeviceLease lease_;
  Checker checker_;
  std::deque<Side> sides_;
  std::vector<Side*> order_;
  std::vector<size_t> round_ends_;
  size_t disturbed_blocks_ = 0;
  double checking_ns_ = 0;
  std::vector<std::string> restart_warnings_;
  bool worker_is_shared_ = false;  // Something that should have had its own could not.
};

}  // namespace

absl::StatusOr<v1::BenchReport> RunBenchmark(const v1::Bench& request, const BenchValues& values,
                                             OperationContext context, Executor& home,
                                             ScheduledHooks& hooks, const v1::ServerInfo& machine) {
  FARCALL_RETURN_IF_ERROR(Validate(request, values));
  FARCALL_RETURN_IF_ERROR(ToleranceOf(request).Validate());
  absl::StatusOr<v1::BenchReport> report =
      Benchmark(request, values, context, home, hooks).Run(machine);
  if (report.ok() || KindOf(report.status()) != ErrorKind::kTimedOut) return report;
  // Each job knew only what was left of the timeout.
  return Failure(ErrorKind::kTimedOut, "the benchmark of ",
                 WorkerObject::NameOf(values.functions[0]), " timed out after ",
                 absl::FormatDuration(absl::FromChrono(context.timeout)), ", and was stopped",
                 context.limit);
}

}  // namespace farcall::server
