// Benchmarks: keyword arguments in, and dicts out, which farcall/_bench.py makes into records.
#include "client/python/ext/bench.h"

#include <chrono>
#include <cmath>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bindings.h"
#include "client/python/ext/reference.h"
#include "common/value/status.h"

namespace farcall::python {
namespace {

// Far longer than any benchmark, and far from overflowing as nanoseconds.
constexpr double kMaxSeconds = 1e9;

template <typename T>
bool Read(nb::handle value, T& field) {
  return nb::try_cast(value, field);
}

bool Read(nb::handle value, std::chrono::nanoseconds& field) {
  double seconds = 0;
  if (!nb::try_cast(value, seconds) || std::isnan(seconds) || seconds < 0 || seconds > kMaxSeconds)
    return false;
  field = std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
  return true;
}

bool Read(nb::handle value, std::optional<std::chrono::nanoseconds>& field) {
  return value.is_none() || Read(value, field.emplace());
}

bool Read(nb::handle value, PackedFunc& field) {
  if (!nb::isinstance<Callable>(value)) return value.is_none();
  field = nb::cast<const Callable&>(value).Get().As<PackedFunc>();
  return true;
}

bool Read(nb::handle value, std::optional<DLDevice>& field) {
  std::string name;
  if (!nb::try_cast(value, name)) return value.is_none();
  field = DeviceNamed(name);
  return true;
}

nb::dict ConditionFields(const Conditions& conditions) {
  nb::dict fields;
  fields["cpu"] = Text(conditions.cpu);
  fields["emulated"] = conditions.emulated;
  fields["governor"] = conditions.governor;
  fields["frequency_hz"] = conditions.frequency_hz;
  fields["temperature_c"] = conditions.temperature_c;
  fields["steal_fraction"] = conditions.steal_fraction;
  fields["wait_fraction"] = conditions.wait_fraction;
  fields["context_switches"] = conditions.context_switches;
  fields["counters"] = conditions.counters;
  fields["runtime"] = conditions.runtime;
  fields["threads"] = conditions.threads;
  fields["accelerator"] = conditions.accelerator;
  fields["accelerator_frequency_hz"] = conditions.accelerator_frequency_hz;
  fields["accelerator_memory_frequency_hz"] = conditions.accelerator_memory_frequency_hz;
  fields["accelerator_temperature_c"] = conditions.accelerator_temperature_c;
  fields["accelerator_throttling"] = conditions.accelerator_throttling;
  return fields;
}

}  // namespace

BenchOptions ReadOptions(const nb::dict& given, Converter& converter) {
  const auto left = nb::borrow<nb::dict>(given.attr("copy")());
  const auto take = [&](const char* name, auto& field, const char* wanted) {
    if (!left.contains(name)) return;
    const nb::object value = left.attr("pop")(name);
    if (Read(value, field)) return;
    throw Error(ErrorKind::kBadArgument,
                Cat(name, " must be ", wanted, ", not ", nb::repr(value).c_str()));
  };
  BenchOptions options;
  take("precision", options.precision, "a fraction");
  take("budget", options.budget, "a number of seconds");
  take("warmup", options.warmup, "a number of seconds");
  take("margin", options.margin, "a fraction");
  take("confidence", options.confidence, "a fraction");
  take("gate", options.gate, "a fraction");
  take("number", options.number, "a count");
  take("repeat", options.repeat, "a count");
  take("min_repeat", options.min_repeat, "a number of seconds");
  take("cooldown", options.cooldown, "a number of seconds");
  take("repeats_to_cooldown", options.repeats_to_cooldown, "a count");
  take("cold_cache", options.cold_cache, "a bool");
  take("restore", options.restore, "a bool");
  take("vary_inputs", options.vary_inputs, "a bool");
  take("cpus", options.cpus, "a list of the CPUs' numbers");
  take("threads", options.threads, "a count");
  take("fresh_worker", options.fresh_worker, "a bool");
  take("in_place", options.in_place, "a bool");
  take("device", options.device, "a str such as 'cuda:0'");
  take("flops", options.flops, "a str such as '2*m*n*k'");
  take("bytes", options.bytes, "a str such as '8*n'");
  if (const nb::object reference = left.attr("get")("reference");
      PyCallable_Check(reference.ptr()) != 0 && !nb::isinstance<Callable>(reference)) {
    options.reference = ReferenceOf(left.attr("pop")("reference"), converter);
  }
  take("reference", options.reference, "a farcall.Function or another callable");
  take("reference_on_device", options.reference_on_device, "a bool");
  take("rtol", options.rtol, "a number");
  take("atol", options.atol, "a number");
  take("skip", options.skip, "a list of results' names");
  take("lengths", options.lengths, "a dict such as {'dst': 'result'}");
  // As a call returns them: one result bare, and several as a tuple.
  if (const nb::object expect = left.attr("pop")("expect", nb::none()); !expect.is_none()) {
    const bool several = nb::isinstance<nb::tuple>(expect);
    for (const nb::handle result : several ? nb::tuple(expect) : nb::make_tuple(expect)) {
      const absl::StatusOr<RetValue> value = Catch([&] { return converter.Convert(result); });
      ThrowIfError(WithContext(value.status(), "expect"));
      options.expect.push_back(*value);
    }
  }
  if (!left.empty()) {
    throw nb::type_error(Cat("there is no benchmark option ", nb::repr(left.keys()[0]).c_str(),
                             "; see help(farcall.BenchOptions)")
                             .c_str());
  }
  return options;
}

nb::dict Fields(const BenchResult& result) {
  nb::dict fields;
  fields["median_ns"] = result.median_ns;
  fields["ci_ns"] = nb::make_tuple(result.ci_ns.low, result.ci_ns.high);
  fields["mean_ns"] = result.mean_ns;
  fields["net_mean_ns"] = result.net_mean_ns;
  const std::optional<Interval>& ci = result.net_mean_ci_ns;
  fields["net_mean_ci_ns"] = ci ? nb::object(nb::make_tuple(ci->low, ci->high)) : nb::none();
  fields["min_ns"] = result.min_ns;
  fields["max_ns"] = result.max_ns;
  fields["iqr_ns"] = result.iqr_ns;
  fields["outliers"] = result.outliers;
  fields["samples_ns"] = result.samples_ns;
  fields["number"] = result.number;
  fields["warmup_calls"] = result.warmup_calls;
  fields["checks"] = result.checks;
  fields["stop_reason"] = ToString(result.stop_reason);
  fields["restored"] = result.restored;
  fields["returned"] = result.returned;
  fields["peak_memory_bytes"] = result.peak_memory_bytes;
  fields["shuffled"] = result.shuffled;
  fields["rounds"] = result.rounds;
  fields["workers"] = result.workers;
  fields["placement_effect"] = result.placement_effect;
  fields["dimensions"] = result.dimensions;
  fields["gflops"] = result.gflops;
  fields["gbytes_per_s"] = result.gbytes_per_s;
  fields["conditions"] = ConditionFields(result.conditions);
  fields["warnings"] = result.warnings;
  return fields;
}

nb::dict Fields(const CompareResult& result) {
  nb::dict fields;
  fields["ratio"] = result.ratio;
  fields["ci"] = nb::make_tuple(result.ci.low, result.ci.high);
  fields["verdict"] = ToString(result.verdict);
  fields["verdict_withheld"] = result.verdict_withheld;
  fields["margin"] = result.margin;
  fields["confidence"] = result.confidence;
  fields["a"] = Fields(result.a);
  fields["b"] = Fields(result.b);
  fields["warnings"] = result.warnings;
  return fields;
}

namespace {

// Converts the arguments and options, and gives them to `measure`.
template <typename Measure>
auto Time(const Callable& function, const nb::tuple& args, const nb::dict& given, Measure measure) {
  Converter converter;
  const BenchOptions options = ReadOptions(given, converter);
  CallArguments arguments(function, args, /*may_move=*/false);
  return function.client->Use(
      [&](Session& session) { return measure(session, options, arguments.packed()); });
}

nb::dict Bench(const Callable& function, const nb::tuple& args, const nb::dict& given) {
  const auto timed = function.Get().As<PackedFunc>();
  return Fields(Time(function, args, given, [&](Session& session, auto& options, auto packed) {
    return session.BenchPacked(timed, options, packed);
  }));
}

// `devices` has a name or None for each of `functions`.
nb::list Compare(const nb::list& functions, const std::vector<std::optional<std::string>>& devices,
                 const nb::tuple& args, const nb::dict& given) {
  std::vector<BenchSide> sides;
  sides.reserve(devices.size());
  for (const std::optional<std::string>& device : devices) {
    sides.push_back({nb::cast<const Callable&>(functions[sides.size()]).Get().As<PackedFunc>(),
                     device ? std::optional(DeviceNamed(*device)) : std::nullopt});
  }
  const auto compare = [&](Session& session, const BenchOptions& options, PackedArgs packed) {
    return session.CompareAll(sides, options, packed);
  };
  nb::list results;
  for (const auto& result : Time(nb::cast<const Callable&>(functions[0]), args, given, compare)) {
    results.append(Fields(result));
  }
  return results;
}

}  // namespace

void BindBench(nb::module_& module) {
  module.def("bench", &Bench);
  module.def("compare", &Compare);
}

}  // namespace farcall::python
