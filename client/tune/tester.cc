#include "client/tune/tester.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/match.h"
#include "client/session/local_reference.h"
#include "client/session/remote.h"
#include "client/workload/expected.h"
#include "client/workload/inputs.h"
#include "client/workload/sides.h"
#include "client/workload/sweep.h"
#include "common/stats/policy.h"
#include "common/stats/summary.h"

namespace farcall::tune {
namespace {

using Status = TuneCandidate::Status;
using SteadyClock = std::chrono::steady_clock;

// A candidate whose single calls cost this many times the best's is a clear loser, unless they are
// so short that the clock and a cold start could account for that.
constexpr double kClearLoser = 1.6;
constexpr double kColdStartNs = 30e3;
// Any other candidate gets longer samples, if its calls are shorter than this.
constexpr double kShortCallNs = 100e3;
constexpr double kScreeningSampleNs = 0.5e6;
constexpr uint64_t kScreeningSamples = 4;
constexpr uint64_t kFewestSamplesInTurn = 2;
// What a sample may spend on shuffling its inputs.
constexpr double kLongestShufflingNs = 1e6;
// A call of this length is a sample that an interruption hardly changes.
constexpr double kLongCallNs = 5e6;
// Under this budget, the server does not spend time on auditing the worker's clock.
constexpr std::chrono::milliseconds kScreeningBudget(20);
// How many calls of the reference a benchmark might make.
constexpr int kReferenceCalls = 50;
constexpr double kUnreachablePrecision = 1e-9;
constexpr size_t kLongestMessage = 4000;

std::optional<Status> StatusFor(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kCrashed:
      return Status::kCrashed;
    case ErrorKind::kTimedOut:
      return Status::kTimedOut;
    case ErrorKind::kWrongResult:
      return Status::kWrongResult;
    case ErrorKind::kCancelled:
    case ErrorKind::kRefused:
    case ErrorKind::kUnavailable:
      return std::nullopt;
    default:
      return Status::kFailed;
  }
}

std::vector<std::vector<std::string>> DimValuesOf(const Workload& job) {
  std::vector<std::vector<std::string>> values;
  values.reserve(job.inputs.dims.size());
  for (const Dim& dim : job.inputs.dims) values.push_back(dim.values);
  return values;
}

void Fill(const BenchResult& result, Trial& trial) {
  trial.candidate.median_ns = result.median_ns;
  trial.candidate.gflops = result.gflops;
  trial.candidate.gbytes_per_s = result.gbytes_per_s;
  trial.cost = std::min(trial.cost, result.min_ns / WorkOf(trial.candidate));
}

// `options`, for a benchmark of exactly these calls in the session's own worker. There is no time
// to try whether a branch predictor learns the inputs, so they are shuffled in case it does.
BenchOptions FixedCalls(BenchOptions options, uint64_t number, uint64_t repeat) {
  options.budget = kScreeningBudget;
  options.vary_inputs = options.vary_inputs.value_or(true);
  options.min_repeat = {};
  options.number = options.cold_cache ? 1 : number;
  options.repeat = repeat;
  return options;
}

double ShufflingNs(const std::vector<RetValue>& arguments) {
  int64_t elements = 0;
  for (const RetValue& argument : arguments) {
    const int64_t size = argument.IsObjectRef<Tensor>() ? argument.As<Tensor>().size() : 0;
    if (size <= stats::kMostLearnableElements) elements += size;
  }
  return stats::kShuffleNsPerElement * static_cast<double>(elements);
}

// `options`, for `count` short samples of a function that takes about `call_ns`, or for as many as
// fit in `length_ns`.
BenchOptions ShortSamples(BenchOptions options, const std::vector<RetValue>& arguments,
                          double call_ns, uint64_t count, double length_ns = 0) {
  const double shuffling_ns = options.vary_inputs.value_or(true) ? ShufflingNs(arguments) : 0;
  const double calls = std::min(kScreeningSampleNs / std::max(call_ns, 1.0),
                                kLongestShufflingNs / std::max(shuffling_ns, 1.0));
  const double sample_ns = std::ceil(calls) * std::max(call_ns + shuffling_ns, 1.0);
  const double fitting = std::min<double>(length_ns / sample_ns, stats::kMaxSamples);
  return FixedCalls(std::move(options), static_cast<uint64_t>(std::ceil(calls)),
                    std::max(call_ns < kLongCallNs ? count : 1, static_cast<uint64_t>(fitting)));
}

double NetMeanOf(const BenchResult& result) { return result.net_mean_ns.value_or(result.mean_ns); }

double StallFactor(double mean_ns, std::span<const double> samples) {
  const double usual_ns = stats::MeanWithoutSpikes(samples);
  return usual_ns > 0 ? mean_ns / usual_ns : 1;
}

Placing PlacingOf(const BenchResult& result, double ratio, Interval ci) {
  return {result.median_ns, ratio, ci, result.warnings,
          StallFactor(NetMeanOf(result), result.samples_ns)};
}

}  // namespace

PackedFunc Tester::Load(const Entrant& entrant, Duration limit) {
  const Workload& job = entrant.workload;
  FunctionOptions options = job.options;
  options.timeout.reset();
  const client::TimeoutScope scope(limit);
  PackedFunc function =
      session_.Function(workload::SendBuilt(session_, *entrant.built), job.function, options);
  session_.SignatureOf(function);  // Waits, and throws if it cannot be loaded.
  return function;
}

const PackedFunc& Tester::ReferenceFor(const PackedFunc& function) {
  if (reference_->code.local.defined()) return reference_->code.local;
  if (reference_function_.defined()) return reference_function_;
  const bool blamed_job = std::exchange(blames_job_, true);
  const absl::Status status = Catch([&] {
    const FunctionOptions options = workload::OptionsOfSide(
        session_, reference_->options, reference_->code, function, workload::NamesFor(run_));
    reference_function_ = session_.Function(workload::SendBuilt(session_, reference_->built),
                                            reference_->code.function, options);
    session_.SignatureOf(reference_function_);
  });
  ThrowIfError(WithContext(status, "the reference"));
  blames_job_ = blamed_job;
  return reference_function_;
}

std::vector<RetValue> Tester::MakeArguments(const Workload& job, const PackedFunc& function,
                                            DLDevice device) {
  const workload::OptionNames& names = workload::NamesFor(run_);
  return workload::InputMaker(job, names)
      .Make(session_, function, workload::OnlyPoint(job.inputs.dims, names), device);
}

Tester::Inputs& Tester::InputsFor(const Workload& job, const PackedFunc& function) {
  if (inputs_ && inputs_->dims == DimValuesOf(job)) return *inputs_;
  blames_job_ = true;
  inputs_.reset();
  Inputs inputs = {DimValuesOf(job), MakeArguments(job, function, DeviceOf(job)),
                   workload::ExpectedValues(session_, job)};
  if (reference_ != nullptr) LearnTruth(job, function, inputs);
  blames_job_ = false;
  return inputs_.emplace(std::move(inputs));
}

void Tester::LearnTruth(const Workload& job, const PackedFunc& function, Inputs& inputs) {
  const PackedFunc& reference = ReferenceFor(function);
  // Only with a signature do a function's results show all that it does.
  const std::string signature = session_.SignatureOf(function);
  const bool is_local = !reference.is_remote();
  if (signature.empty() || (!is_local && session_.SignatureOf(reference) != signature)) return;
  // The server knows how to start a set-up afresh, and which parts of the results count.
  const Implementation& code = reference_->code;
  const bool has_own_call = code.signature || code.setup || !code.arguments.empty();
  if (!inputs.expected.empty() || !job.options.setup.empty() || has_own_call ||
      !job.check.skip.empty() || !job.check.lengths.empty()) {
    return;
  }
  const bool has_kernels =
      workload::DefaultDevice(reference_->code.module.name).device_type != kDLCPU;
  // It gets tensors of its own, since it may change them.
  std::vector<RetValue> arguments = MakeArguments(
      job, function, has_kernels || job.check.reference_on_device ? DeviceOf(job) : kCpu);
  const SteadyClock::time_point began = SteadyClock::now();
  const absl::StatusOr<RetValue> result = Catch([&] {
    if (!is_local) return reference.CallPacked(workload::Pack(arguments));
    for (RetValue& argument : arguments) argument = workload::Fetch(session_, argument);
    return client::LocalReference(reference, signature).Call(arguments);
  });
  ThrowIfError(WithContext(result.status(), "the reference"));
  inputs.reference_call = SteadyClock::now() - began;
  if (!result->is_null()) inputs.truth = *result;
  // The call may have changed its module's variables, which a benchmark's workers would lack.
  reference_function_ = {};
}

BenchOptions Tester::OptionsFor(const Entrant& entrant) const {
  BenchOptions options = entrant.options;
  const Workload& job = entrant.workload;
  if (job.check.rtol) options.rtol = job.check.rtol;
  if (job.check.atol) options.atol = job.check.atol;
  if (!job.check.skip.empty()) options.skip = job.check.skip;
  if (!job.check.lengths.empty()) options.lengths = job.check.lengths;
  options.reference_on_device = job.check.reference_on_device;
  if (!options.device && DeviceOf(job).device_type != kDLCPU) options.device = DeviceOf(job);
  return options;
}

BenchResult Tester::CheckQuickly(const Entrant& entrant, const PackedFunc& function,
                                 Duration limit) {
  Inputs& inputs = InputsFor(entrant.workload, function);
  BenchOptions options = FixedCalls(OptionsFor(entrant), 1, 3);
  if (inputs.truth) {
    options.expect = {*inputs.truth};
    const client::TimeoutScope scope(limit);
    absl::StatusOr<BenchResult> result = Catch(
        [&] { return session_.BenchPacked(function, options, workload::Pack(inputs.arguments)); });
    // Only the reference itself can show that a difference is more than rounding.
    if (result.ok() || (KindOf(result.status()) != ErrorKind::kWrongResult &&
                        KindOf(result.status()) != ErrorKind::kBadArgument)) {
      return ValueOrThrow(std::move(result));
    }
  }
  return Check(entrant, Load(entrant, limit), std::move(options), limit);
}

BenchResult Tester::Check(const Entrant& entrant, const PackedFunc& function, BenchOptions options,
                          Duration limit) {
  Inputs& inputs = InputsFor(entrant.workload, function);
  options.expect = inputs.expected;
  if (reference_ != nullptr) options.reference = ReferenceFor(function);
  const client::TimeoutScope scope(limit + kReferenceCalls * inputs.reference_call);
  return session_.BenchPacked(function, options, workload::Pack(inputs.arguments));
}

Trial Tester::Attempt(Duration limit, const std::function<void(Trial&)>& body) {
  Trial trial = {.cost = HUGE_VAL};
  blames_job_ = false;
  const absl::Status status = Catch([&] { body(trial); });
  if (status.ok()) return trial;
  const std::optional<Status> fault = StatusFor(KindOf(status));
  if (!fault || blames_job_ || absl::StartsWith(status.message(), "the reference: ")) {
    ThrowIfError(status);
  }
  session_.Info();  // Throws if the session has been ended, as for going over a quota.
  // What lived in the worker has gone if that died, and a stray write may have hit the rest.
  inputs_.reset();
  reference_function_ = {};
  return {
      .candidate = {.status = *fault, .message = Cat(status.message().substr(0, kLongestMessage))},
      .spent_ns = static_cast<double>(limit.count()),
      .may_be_mistyped =
          KindOf(status) == ErrorKind::kNotFound || KindOf(status) == ErrorKind::kBadArgument};
}

Trial Tester::Screen(const Entrant& entrant, Duration limit, double best_cost) {
  return Attempt(limit, [&](Trial& trial) {
    const PackedFunc function = Load(entrant, limit);
    Inputs& inputs = InputsFor(entrant.workload, function);
    const SteadyClock::time_point began = SteadyClock::now();
    const BenchResult first = CheckQuickly(entrant, function, limit);
    Fill(first, trial);
    const double warm_share = 1 - kColdStartNs / std::max(first.min_ns, kColdStartNs);
    if (first.min_ns < kShortCallNs && warm_share * trial.cost < kClearLoser * best_cost) {
      const BenchOptions options =
          ShortSamples(OptionsFor(entrant), inputs.arguments, first.min_ns, kScreeningSamples);
      const client::TimeoutScope scope(2 * limit);
      Fill(session_.BenchPacked(function, options, workload::Pack(inputs.arguments)), trial);
    }
    trial.spent_ns = std::chrono::duration<double, std::nano>{SteadyClock::now() - began}.count();
    for (const RetValue& argument : inputs.arguments) trial.shapes += argument.TypeName();
  });
}

Trial Tester::Verify(const Entrant& entrant, Duration limit, std::optional<Duration> budget) {
  return Attempt(limit, [&](Trial&) {
    BenchOptions options = budget ? OptionsFor(entrant) : FixedCalls(OptionsFor(entrant), 1, 2);
    options.budget = budget;
    options.precision = kUnreachablePrecision;
    const Duration longer = limit + 2 * budget.value_or(Duration());
    Check(entrant, Load(entrant, limit), std::move(options), longer);
  });
}

std::vector<Placing> Tester::Heat(std::span<const Entrant> entrants, Duration budget,
                                  Duration limit) {
  const Workload& first = entrants[0].workload;
  const auto has_other_inputs = [&](const Entrant& entrant) {
    return DimValuesOf(entrant.workload) != DimValuesOf(first);
  };
  if (std::ranges::any_of(entrants, has_other_inputs)) return HeatOnClient(entrants, budget, limit);
  std::vector<BenchSide> sides;
  sides.reserve(entrants.size());
  for (const Entrant& entrant : entrants) sides.push_back({Load(entrant, limit)});
  BenchOptions options = OptionsFor(entrants[0]);
  options.budget = budget;
  options.flops = options.bytes = "";
  Inputs& inputs = InputsFor(first, sides[0].function);
  const client::TimeoutScope scope(2 * budget + static_cast<int64_t>(entrants.size()) * limit);
  const std::vector<CompareResult> results =
      session_.CompareAll(sides, options, workload::Pack(inputs.arguments));
  std::vector<Placing> placings = {PlacingOf(results[0].a, 1, {1, 1})};
  for (const CompareResult& result : results) {
    placings.push_back(PlacingOf(result.b, result.ratio, result.ci));
  }
  return placings;
}

std::vector<std::vector<BenchResult>> Tester::TakeTurns(std::span<const Entrant> entrants,
                                                        size_t rounds, Duration budget,
                                                        Duration limit) {
  std::vector<PackedFunc> functions;
  functions.reserve(entrants.size());
  for (const Entrant& entrant : entrants) functions.push_back(Load(entrant, limit));
  // Long turns leave few calls unsampled, so that a rare cost shows.
  const Duration turn = budget / static_cast<int64_t>(2 * rounds * entrants.size());
  std::vector<size_t> order(entrants.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::vector<BenchResult>> results(entrants.size());
  std::mt19937_64 random(std::random_device{}());
  const client::TimeoutScope scope(limit + 2 * turn);
  const SteadyClock::time_point end = SteadyClock::now() + budget;
  while (results[0].size() < rounds || SteadyClock::now() < end) {
    std::ranges::shuffle(order, random);
    for (const size_t i : order) {
      const Workload& job = entrants[i].workload;
      std::vector<RetValue> arguments = inputs_ && inputs_->dims == DimValuesOf(job)
                                            ? inputs_->arguments
                                            : MakeArguments(job, functions[i], DeviceOf(job));
      const BenchOptions options =
          ShortSamples(OptionsFor(entrants[i]), arguments, entrants[i].call_ns,
                       kFewestSamplesInTurn, static_cast<double>(turn.count()));
      results[i].push_back(session_.BenchPacked(functions[i], options, workload::Pack(arguments)));
    }
  }
  return results;
}

// The sides of one comparison share their arguments, which these cannot.
std::vector<Placing> Tester::HeatOnClient(std::span<const Entrant> entrants, Duration budget,
                                          Duration limit) {
  std::vector<std::vector<double>> means;
  std::vector<Placing> placings;
  for (const auto& turns : TakeTurns(entrants, stats::kFewestForRatio, budget, limit)) {
    std::vector<double>& own = means.emplace_back();
    std::vector<double> samples;
    for (const BenchResult& turn : turns) {
      own.push_back(NetMeanOf(turn));
      samples.insert(samples.end(), turn.samples_ns.begin(), turn.samples_ns.end());
    }
    const stats::Estimate ratio = stats::EstimateRatio(means[0], own);
    const double mean_ns =
        std::accumulate(own.begin(), own.end(), 0.0) / static_cast<double>(own.size());
    placings.push_back({stats::Median(samples),
                        ratio.value,
                        {ratio.low, ratio.high},
                        {},
                        StallFactor(mean_ns, samples)});
  }
  return placings;
}

}  // namespace farcall::tune
