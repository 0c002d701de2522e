#include "server/gateway/bench/bench_request.h"

#include <algorithm>
#include <cmath>

#include "common/stats/policy.h"
#include "common/stats/summary.h"
#include "common/wire/codec.h"
#include "server/gateway/executor/executor.h"

namespace farcall::server {
namespace {

constexpr double kDefaultPrecision = 0.01;
constexpr double kDefaultBudgetNs = 2e9;
// A comparison stops at its verdict, and seldom needs so long.
constexpr double kDefaultComparisonBudgetNs = 30e9;
constexpr uint64_t kLongestNs = Duration(std::chrono::hours(24)).count();
constexpr uint32_t kMostThreads = 4096;
constexpr size_t kMostSides = 64;

absl::Status CheckFunctions(const BenchRequest& request) {
  if (!request.sent.further().empty() && !request.sent.has_other()) {
    return BadArgument("further sides need a side B");
  }
  std::vector<RetValue> functions = request.values.functions;
  if (functions.size() > kMostSides) {
    return BadArgument("a comparison may have ", kMostSides, " sides at most, but has ",
                       functions.size());
  }
  if (request.values.reference && request.asks_client()) {
    return BadArgument("a benchmark has one reference, on the device or on the client");
  }
  if (request.values.reference) functions.push_back(*request.values.reference);
  for (const RetValue& function : functions) {
    const WorkerObject* record = WorkerObject::Of(function);
    if (record == nullptr || record->kind != v1::Object::FUNCTION) {
      return BadArgument(WorkerObject::NameOf(function), " cannot be called");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckControls(const BenchRequest& request) {
  const v1::BenchControls& controls = request.controls;
  const std::tuple<const char*, uint64_t, uint64_t> limits[] = {
      {"number", controls.number(), stats::kMaxNumber},
      {"repeat", controls.repeat(), request.most_samples()},
      {"threads", controls.threads(), kMostThreads},
      {"the budget, in ns,", controls.budget_ns(), kLongestNs},
      {"the warm-up, in ns,", controls.warmup_ns(), kLongestNs},
      {"min_repeat, in ns,", controls.min_repeat_ns(), kLongestNs},
      {"the cool-down, in ns,", controls.cooldown_ns(), kLongestNs}};
  for (const auto& [name, given, most] : limits) {
    if (given > most) return BadArgument(name, " may be ", most, " at most, but is ", given);
  }
  const std::tuple<const char*, double, double, double> fractions[] = {
      {"precision", controls.precision(), 0.01, 1},
      {"the margin", controls.margin(), 0.01, 1},
      {"the confidence", controls.confidence(), 0.99, 1},
      {"the gate", controls.gate(), 0.03, HUGE_VAL}};
  for (const auto& [name, given, example, limit] : fractions) {
    if (given >= 0 && given < limit) continue;
    return BadArgument(name, " must be a fraction, such as ", example, ", but is ", given);
  }
  if (request.compares() && controls.repeat() != 0 && controls.repeat() < stats::kFewestForRatio) {
    return BadArgument("a comparison needs a repeat of ", stats::kFewestForRatio, " or more");
  }
  const BenchValues& values = request.values;
  if (controls.in_place() &&
      (request.compares() || values.reference || request.asks_client() ||
       !values.expected.empty() || controls.fresh_worker() || controls.threads() != 0 ||
       controls.vary_inputs() || !request.sent.side_devices().empty())) {
    return BadArgument(
        "in_place cannot go with a comparison, a check, varied inputs, a thread count or a fresh "
        "worker, which all need copies of the tensors");
  }
  return absl::OkStatus();
}

DLDevice PlaceOf(const v1::Bench& sent, const std::vector<RetValue>& arguments) {
  DLDevice place = sent.has_device() ? wire::Decode(sent.device()).value_or(kCpu) : kCpu;
  MapObjects(List::Of(arguments), [&](ArgValue object) {
    if (place.device_type == kDLCPU && object.IsObjectRef<Tensor>()) {
      place = object.As<Tensor>().device();
    }
    return RetValue();
  }).IgnoreError();
  return place;
}

double OrElse(double given, double fallback) { return given == 0 ? fallback : given; }

}  // namespace

absl::StatusOr<BenchRequest> BenchRequest::Read(const v1::Bench& sent, const BenchValues& values,
                                                Duration timeout) {
  const v1::BenchControls& controls = sent.controls();
  BenchRequest request = {
      .sent = sent,
      .controls = controls,
      .values = values,
      .tolerance = {sent.has_rtol() ? std::optional(sent.rtol()) : std::nullopt,
                    sent.has_atol() ? std::optional(sent.atol()) : std::nullopt},
      .device = PlaceOf(sent, values.arguments),
      .precision = OrElse(controls.precision(), kDefaultPrecision),
      .margin = OrElse(controls.margin(), stats::kDefaultMargin),
      .confidence = OrElse(controls.confidence(), stats::kRatioConfidence)};
  FARCALL_RETURN_IF_ERROR(CheckFunctions(request));
  FARCALL_RETURN_IF_ERROR(CheckControls(request));
  FARCALL_RETURN_IF_ERROR(request.tolerance.Validate());
  FARCALL_ASSIGN_OR_RETURN(
      request.filter,
      types::ResultFilter::Create(WorkerObject::Of(values.functions[0])->signature,
                                  values.arguments, {sent.skip().begin(), sent.skip().end()},
                                  {sent.lengths().begin(), sent.lengths().end()}));

  request.side_devices.resize(values.functions.size());
  for (const auto& [side, device] : sent.side_devices()) {
    if (side >= values.functions.size()) return BadArgument("there is no side with index ", side);
    FARCALL_ASSIGN_OR_RETURN(request.side_devices[side], wire::Decode(device));
  }
  request.budget_ns = OrElse(static_cast<double>(controls.budget_ns()),
                             request.compares() ? kDefaultComparisonBudgetNs : kDefaultBudgetNs);
  if (timeout != Duration::zero()) {
    request.budget_ns = std::min(request.budget_ns, static_cast<double>(timeout.count()) / 2);
  }
  return request;
}

uint64_t BenchRequest::most_samples() const {
  return 2 * stats::kMaxSamples / std::max<size_t>(values.functions.size(), 2);
}

DLDevice BenchRequest::DeviceToHold() const {
  const DLDevice first = side_devices.front().value_or(device);
  const auto is_there = [&](std::optional<DLDevice> own) {
    return internal::Same(own.value_or(device), first);
  };
  return std::ranges::all_of(side_devices, is_there) ? first : kCpu;
}

}  // namespace farcall::server
