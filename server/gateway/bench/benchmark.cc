#include "server/gateway/bench/benchmark.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "absl/time/time.h"
#include "common/stats/summary.h"
#include "server/gateway/bench/bench_report.h"
#include "server/gateway/bench/lineup.h"
#include "server/gateway/bench/probes.h"
#include "server/gateway/bench/profiling.h"

namespace farcall::server {
namespace {

using stats::Renewal;

constexpr size_t kFewestSamples = 3;
constexpr double kSampleNs = 2e6;
// The closer in time the samples of a block are, the more of the host's changes they share. Each
// starts with caches that another side has used, so it must be long beside refilling them.
constexpr double kShortestPairedSampleNs = 0.25e6;
constexpr double kSampleNsPerByte = 4;
// For each side, the budget that leaves room to try whether they can be shorter all the same.
constexpr double kLeastBudgetToShortenNs = 500e6;

// The samples of a round take this long at least. A recurring cost should come in every round.
constexpr double kShortestRoundNs = 10e6;
constexpr double kShortestRoundWithStallsNs = 100e6;
// A round is cut short once the budget has been overrun by this factor.
constexpr double kMostOverrun = 1.1;
// A lone function's interval must see the host change, as it will between two runs. Its test is
// valid only for a few looks, but a comparison's holds at every one.
constexpr double kShortestLoneSamplingNs = 1e9;
constexpr double kLoneLookGrowth = 1.25;
constexpr double kShortestComparisonNs = 250e6;
constexpr double kComparisonLookGrowth = 1.05;
// Of the budget, what may be added for FindPlacementEffect.
constexpr double kPlacementProbeShare = 0.15;
// A smaller budget has no room for the long batch of a thorough audit.
constexpr double kLeastBudgetToAuditNs = 100e6;

// A check on fresh inputs follows this much sampling, on average, and all of them together take no
// more than this share of the time.
constexpr double kNsBetweenChecks = 60e6;
constexpr double kMostTimeInChecks = 0.25;

class Benchmark {
 public:
  Benchmark(const BenchRequest& request, OperationContext context, Executor& home,
            ScheduledHooks& hooks)
      : request_(request),
        controls_(request.controls),
        lease_(hooks, request.DeviceToHold(), context, request.sent.progress()),
        checker_(home.budget(), request.tolerance, request.filter, random_()),
        lineup_(request, home, lease_, checker_) {
    if (request.asks_client()) checker_.SetReference(ClientReference(request, lease_, hooks));
  }

  absl::StatusOr<v1::BenchReport> Run(const v1::ServerInfo& machine) {
    FARCALL_RETURN_IF_ERROR(checker_.Expect(request_.values.expected));
    FARCALL_RETURN_IF_ERROR(lease_.Begin());
    Report(v1::BenchProgress::WARMING_UP, 0);
    FARCALL_RETURN_IF_ERROR(lineup_.StartReference());
    FARCALL_ASSIGN_OR_RETURN(stats::Stop stop, Measure());
    // If the timed calls could profit from what earlier ones left, the samples are thrown away.
    if (request_.restores() && std::ranges::any_of(lineup_.sides(), [](const Side& side) {
          return side.findings.changed_inputs.size() > side.first_changed ||
                 side.findings.may_skip_work;
        })) {
      FARCALL_ASSIGN_OR_RETURN(stop, Measure());
    }
    if (!request_.compares() && lineup_.sides().front().bound->has_one_thread()) {
      const double deadline_ns = lease_.spent_ns() + kPlacementProbeShare * request_.budget_ns;
      FARCALL_ASSIGN_OR_RETURN(lineup_.sides().front().placement_effect,
                               FindPlacementEffect(lineup_, rounds_, lease_, deadline_ns));
    }
    if (request_.sent.has_profile()) return FinishWithProfiles(stop, machine);
    FARCALL_RETURN_IF_ERROR(TearDown());
    return WriteReport(request_, lineup_, rounds_, stop, lease_, machine);
  }

 private:
  absl::Status TearDown() {
    FARCALL_RETURN_IF_ERROR(lineup_.ForEach([](Side& side) { return side.bound->TearDown(); }));
    FARCALL_RETURN_IF_ERROR(checker_.TearDownReference());
    lease_.End();
    return absl::OkStatus();
  }

  // The report is written first, so that the profiles can change nothing in it.
  absl::StatusOr<v1::BenchReport> FinishWithProfiles(stats::Stop stop,
                                                     const v1::ServerInfo& machine) {
    lease_.End();
    v1::BenchReport report = WriteReport(request_, lineup_, rounds_, stop, lease_, machine);
    FARCALL_RETURN_IF_ERROR(AddProfiles(request_, lineup_, lease_, report));
    FARCALL_RETURN_IF_ERROR(TearDown());
    return report;
  }

  bool has_rounds() const { return controls_.repeat() == 0; }
  size_t taken() const { return lineup_.sides().front().sample_stats.samples().size(); }

  // All of a benchmark but its report. From an earlier try it keeps only what to restore.
  absl::StatusOr<stats::Stop> Measure() {
    FARCALL_RETURN_IF_ERROR(lineup_.StartOver());
    // A run of one round always has the same placement, so that two such runs can be compared.
    rounds_ = {.placements = {has_rounds() ? random_() : 0}};
    const double setup_began_ns = lease_.spent_ns();
    FARCALL_RETURN_IF_ERROR(lineup_.Renew(Renewal::kWorkers, rounds_.placements.back()));
    const double warmup_began_ns = lease_.spent_ns();
    FARCALL_RETURN_IF_ERROR(WarmUp(warmup_began_ns));
    FARCALL_ASSIGN_OR_RETURN(const bool must_vary, MustVaryInputs());
    if (must_vary) {
      lineup_.VaryInputs();
      FARCALL_RETURN_IF_ERROR(WarmUp(warmup_began_ns));
    }
    if (MayProbeShortSamples()) {
      FARCALL_RETURN_IF_ERROR(ShortenSamplesIfHarmless(lineup_, kShortestPairedSampleNs));
    }
    FARCALL_ASSIGN_OR_RETURN(const stats::Stop stop, TakeSamples(warmup_began_ns - setup_began_ns));
    FARCALL_RETURN_IF_ERROR(lineup_.ForEach([this](Side& side) { return Verify(side); }));
    return stop;
  }

  // Threads take a while to wake, and a model has weights beside its tensors.
  bool MayHaveShortSamples() const {
    return request_.compares() && std::ranges::all_of(lineup_.sides(), [](const Side& side) {
             return side.bound->has_one_thread() && side.bound->runtime().name.empty();
           });
  }

  bool MayProbeShortSamples() const {
    const auto sides = static_cast<double>(lineup_.sides().size());
    return MayHaveShortSamples() && has_rounds() && controls_.number() == 0 &&
           request_.budget_ns >= sides * kLeastBudgetToShortenNs;
  }

  double SampleNs() const {
    if (!MayHaveShortSamples()) return kSampleNs;
    uint64_t bytes = 0;
    for (const Side& side : lineup_.sides()) bytes = std::max(bytes, side.bound->tensor_bytes());
    return std::clamp(kSampleNsPerByte * static_cast<double>(bytes), kShortestPairedSampleNs,
                      kSampleNs);
  }

  absl::Status WarmUp(double began_ns) {
    const Sampler::Options options = {
        .sample_ns = SampleNs(),
        .budget_ns = request_.budget_ns,
        .looks_for_stalls = has_rounds() && lineup_.MostRenewal() == Renewal::kWorkers};
    for (Side& side : lineup_.sides()) side.sampler = std::make_unique<Sampler>(controls_, options);
    if (request_.is_fixed() && controls_.warmup_ns() == 0) return absl::OkStatus();
    for (std::set<const Side*> warm; warm.size() < lineup_.sides().size();) {
      FARCALL_RETURN_IF_ERROR(lease_.Share().status());
      FARCALL_RETURN_IF_ERROR(lineup_.ForEach([&](Side& side) {
        FARCALL_ASSIGN_OR_RETURN(const bool over,
                                 side.sampler->WarmUp(*side.bound, lease_.spent_ns() - began_ns));
        if (over) warm.insert(&side);
        return absl::OkStatus();
      }));
    }
    // Each batch starts a little cold, and close rivals must spread that over as many calls.
    std::multimap<uint64_t, Sampler*, std::greater<>> by_number;
    for (Side& side : lineup_.sides())
      by_number.emplace(side.sampler->number(), side.sampler.get());
    uint64_t shared = by_number.begin()->first;
    for (const auto& [number, sampler] : by_number) {
      if (shared > 2 * number) shared = number;
      sampler->set_number(shared);
    }
    return absl::OkStatus();
  }

  // If one side needs varied inputs, all get them, so that all are timed in the same way.
  absl::StatusOr<bool> MustVaryInputs() {
    bool must_vary = false;
    if (controls_.has_vary_inputs() || request_.is_fixed()) return must_vary;
    FARCALL_RETURN_IF_ERROR(lineup_.ForEach([&](Side& side) {
      if (!must_vary) {
        FARCALL_ASSIGN_OR_RETURN(must_vary, GainsFromRepeatedInputs(lineup_, side));
      }
      return absl::OkStatus();
    }));
    return must_vary;
  }

  stats::RoundPlanner PlanRounds(double setup_ns, double left_ns) const {
    if (!has_rounds()) return stats::RoundPlanner({});
    stats::RoundPlanner::Options options = {.most = lineup_.MostRenewal(),
                                            .budget_ns = left_ns,
                                            .shortest_ns = kShortestRoundNs,
                                            .worker_ns = setup_ns};
    options.block_ns = static_cast<double>(controls_.cooldown_ns()) /
                       static_cast<double>(std::max<uint64_t>(controls_.repeats_to_cooldown(), 1));
    for (const Side& side : lineup_.sides()) {
      options.block_ns += side.sampler->BatchNs();
      if (!side.sampler->FindStalls().may_recur) continue;
      // Only a worker that lives on pays such a cost at its true rate.
      options.most = std::min(options.most, Renewal::kTensors);
      options.shortest_ns = kShortestRoundWithStallsNs;
    }
    return stats::RoundPlanner(options);
  }

  stats::StoppingRule PlanStop(double left_ns) const {
    const bool compares = request_.compares();
    const double shortest_ns = compares ? kShortestComparisonNs : kShortestLoneSamplingNs;
    return stats::StoppingRule({.budget_ns = left_ns,
                                .repeat = controls_.repeat(),
                                .fewest = compares ? stats::kFewestForRatio : kFewestSamples,
                                .most = static_cast<size_t>(request_.most_samples()),
                                .shortest_ns = std::min(shortest_ns, left_ns / 2),
                                .look_growth = compares ? kComparisonLookGrowth : kLoneLookGrowth});
  }

  absl::StatusOr<stats::Stop> TakeSamples(double setup_ns) {
    const double began_ns = lease_.spent_ns();
    const auto elapsed_ns = [&] { return lease_.spent_ns() - began_ns; };
    const double left_ns = std::max(request_.budget_ns - began_ns, request_.budget_ns / 2);
    stats::RoundPlanner planner = PlanRounds(setup_ns, left_ns);
    stats::StoppingRule rule = PlanStop(left_ns);
    const auto is_answered = [this] { return IsAnswered(request_, lineup_, rounds_); };
    for (;;) {
      for (size_t blocks = has_rounds() ? planner.blocks() : SIZE_MAX; blocks > 0; --blocks) {
        if (taken() > 0) FARCALL_RETURN_IF_ERROR(Rest());
        FARCALL_ASSIGN_OR_RETURN(const double block_ns, TakeBlock());
        if (rule.IsFull(taken()) || (has_rounds() && elapsed_ns() > kMostOverrun * left_ns)) break;
        Report(v1::BenchProgress::SAMPLING, rule.Fraction(taken(), elapsed_ns()));
        FARCALL_RETURN_IF_ERROR(MaybeCheck(block_ns, elapsed_ns()));
      }
      rounds_.ends.push_back(taken());
      const auto stop = rule.Check(taken(), rounds_.ends.size(), elapsed_ns(), is_answered);
      if (stop) return *stop;
      FARCALL_RETURN_IF_ERROR(NextRound(planner));
    }
  }

  // One sample of each side, on one CPU. Gives the time that they took. The order stays for a whole
  // round, so that each side always follows another, and finds the caches as cold as the rest do.
  absl::StatusOr<double> TakeBlock() {
    if (!has_rounds()) lineup_.Reorder();
    double block_ns = 0;
    bool is_disturbed = false;
    FARCALL_RETURN_IF_ERROR(lineup_.ForEach([&](Side& side) {
      FARCALL_ASSIGN_OR_RETURN(const BatchTimes measured, side.sampler->Sample(*side.bound, cpu_));
      side.sample_stats.Add(measured);
      if (request_.compares()) cpu_ = measured.reported.cpu();
      block_ns += measured.outer_ns;
      is_disturbed |= IsDisturbed(measured);
      return absl::OkStatus();
    }));
    if (is_disturbed) cpu_.reset();  // Linux may know of a quieter one.
    return block_ns;
  }

  absl::Status NextRound(stats::RoundPlanner& planner) {
    const Renewal renewal = planner.renewal();
    rounds_.placements.push_back(renewal == Renewal::kNothing ? rounds_.placements.back()
                                                              : random_());
    lineup_.Reorder();
    cpu_.reset();
    if (renewal == Renewal::kNothing) return absl::OkStatus();
    // No later worker makes as many calls as the first, so none is as likely to show a late fault.
    if (rounds_.ends.size() == 1) {
      FARCALL_RETURN_IF_ERROR(lineup_.ForEach([this](Side& side) {
        FARCALL_RETURN_IF_ERROR(checker_.CheckTimedInputs(*side.bound, side.findings));
        return checker_.CheckKnown(*side.bound, side.findings).status();
      }));
    }
    const double began_ns = lease_.spent_ns();
    FARCALL_RETURN_IF_ERROR(lineup_.Renew(renewal, rounds_.placements.back()));
    FARCALL_RETURN_IF_ERROR(lineup_.ForEach([this](Side& side) {
      return side.sampler->WarmUpAgain(*side.bound, side.sample_stats.samples(), cpu_);
    }));
    if (!request_.compares()) cpu_.reset();
    planner.AddCost(lease_.spent_ns() - began_ns);
    return absl::OkStatus();
  }

  absl::Status MaybeCheck(double block_ns, double elapsed_ns) {
    if (!checker_.has_reference() ||
        checking_ns_ + checker_.client_ns() > kMostTimeInChecks * elapsed_ns ||
        !std::bernoulli_distribution(std::min(0.5, block_ns / kNsBetweenChecks))(random_)) {
      return absl::OkStatus();
    }
    const double began_ns = lease_.spent_ns();
    FARCALL_RETURN_IF_ERROR(lineup_.ForEach([this](Side& side) {
      FARCALL_RETURN_IF_ERROR(checker_.CheckFresh(*side.bound, side.findings));
      return side.sampler->Refill(*side.bound);
    }));
    checking_ns_ += lease_.spent_ns() - began_ns;
    return absl::OkStatus();
  }

  // Between blocks: the cool-down, and other sessions' turns.
  absl::Status Rest() {
    if ((taken() - 1) % std::max<uint64_t>(controls_.repeats_to_cooldown(), 1) == 0) {
      FARCALL_RETURN_IF_ERROR(lease_.Pause(Duration(controls_.cooldown_ns())));
    }
    FARCALL_ASSIGN_OR_RETURN(const bool shared, lease_.Share());
    if (!shared || request_.is_fixed()) return absl::OkStatus();
    return lineup_.ForEach([](Side& side) { return side.sampler->Refill(*side.bound); });
  }

  absl::Status Verify(Side& side) {
    if (side.sample_stats.leaves_work()) {
      return Failure(ErrorKind::kWrongResult, side.bound->name(),
                     " leaves work on another stream, so its time would leave that out; launch on "
                     "StreamOf(device), or make that stream wait for the others");
    }
    const bool is_thorough =
        (!request_.is_fixed() || checker_.judges()) && request_.budget_ns >= kLeastBudgetToAuditNs;
    FARCALL_RETURN_IF_ERROR(side.sampler->Audit(*side.bound, is_thorough));
    return checker_.CheckLast(*side.bound, stats::Median(side.sample_stats.samples()),
                              side.findings);
  }

  void Report(v1::BenchProgress::Phase phase, double fraction) {
    if (!lease_.report_due()) return;
    v1::BenchProgress progress;
    progress.set_phase(phase);
    progress.set_fraction(fraction);
    if (phase == v1::BenchProgress::SAMPLING) {
      progress.set_samples(taken());
      progress.set_median_ns(stats::Median(lineup_.sides().front().sample_stats.samples()));
    }
    lease_.Report(std::move(progress));
  }

  const BenchRequest& request_;
  const v1::BenchControls& controls_;
  std::mt19937_64 random_{std::random_device()()};
  DeviceLease lease_;
  Checker checker_;
  Lineup lineup_;
  Rounds rounds_;
  std::optional<uint32_t> cpu_;  // Where the next sample of a comparison should start.
  double checking_ns_ = 0;
};

}  // namespace

absl::StatusOr<v1::BenchReport> RunBenchmark(const v1::Bench& sent, const BenchValues& values,
                                             OperationContext context, Executor& home,
                                             ScheduledHooks& hooks, const v1::ServerInfo& machine) {
  FARCALL_ASSIGN_OR_RETURN(const BenchRequest request,
                           BenchRequest::Read(sent, values, context.timeout));
  FARCALL_RETURN_IF_ERROR(CheckProfileRequest(request));
  absl::StatusOr<v1::BenchReport> report = Benchmark(request, context, home, hooks).Run(machine);
  if (report.ok() || KindOf(report.status()) != ErrorKind::kTimedOut) return report;
  // Each job knew only what was left of the timeout.
  return Failure(ErrorKind::kTimedOut, "the benchmark of ",
                 WorkerObject::NameOf(values.functions[0]), " timed out after ",
                 absl::FormatDuration(absl::FromChrono(context.timeout)), ", and was stopped",
                 context.limit);
}

}  // namespace farcall::server
