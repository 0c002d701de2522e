// Farcall's own JSON, written and read, and Google Benchmark's, written.
#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "client/results/record.h"

namespace farcall::results {
namespace {

using Json = nlohmann::ordered_json;
using Returned = decltype(BenchResult::returned)::value_type;
using Counters = decltype(Conditions::counters);

// Adding a key does not change the version. Removing one, or changing its meaning, does.
constexpr int kVersion = 1;
constexpr const char* kFormat = "farcall.bench";
constexpr int kDeepest = 16;
// Thirty years. It keeps the arithmetic of the charts finite.
constexpr double kLargest = 1e18;

// Fields() lists each key once. A Writer or a Reader is passed over that list. A key that
// older files lack must be a std::optional, or be listed with Added().
template <typename Visitor, typename T>
void ConditionFields(Visitor field, T& now) {
  field("cpu", now.cpu);
  field("emulated", now.emulated);
  field("governor", now.governor);
  field("frequency_hz", now.frequency_hz);
  field("temperature_c", now.temperature_c);
  field("steal_fraction", now.steal_fraction);
  field("wait_fraction", now.wait_fraction);
  field("context_switches", now.context_switches);
  field("counters", now.counters);
  field("runtime", now.runtime);
  field("threads", now.threads);
  field("accelerator", now.accelerator);
  field("accelerator_frequency_hz", now.accelerator_frequency_hz);
  field("accelerator_memory_frequency_hz", now.accelerator_memory_frequency_hz);
  field("accelerator_temperature_c", now.accelerator_temperature_c);
  field("accelerator_throttling", now.accelerator_throttling);
}

template <typename Visitor, typename T>
void SideFields(Visitor field, T& side) {
  field("module", side.module);
  field("function", side.function);
  field("cflags", side.cflags);
  field("controls", side.controls);
  field("server", side.server);
  field.Inside("build")("commands", side.commands);
  field.Inside("build").Added("compiler", side.compiler);
  auto& result = side.result;
  field("median_ns", result.median_ns);
  field("ci_ns", result.ci_ns);
  field("mean_ns", result.mean_ns);
  field("net_mean_ns", result.net_mean_ns);
  field("net_mean_ci_ns", result.net_mean_ci_ns);
  field("min_ns", result.min_ns);
  field("max_ns", result.max_ns);
  field("iqr_ns", result.iqr_ns);
  field("outliers", result.outliers);
  field("gflops", result.gflops);
  field("gbytes_per_s", result.gbytes_per_s);
  field("number", result.number);
  field("warmup_calls", result.warmup_calls);
  field("checks", result.checks);
  field("stop_reason", result.stop_reason);
  field.Added("restored", result.restored);
  field.Added("shuffled", result.shuffled);
  field.Added("rounds", result.rounds);
  field.Added("workers", result.workers);
  field("placement_effect", result.placement_effect);
  field("returned", result.returned);
  field("peak_memory_bytes", result.peak_memory_bytes);
  field("warnings", result.warnings);
  field("dimensions", result.dimensions);
  ConditionFields(field.Inside("conditions"), result.conditions);
  field("samples_ns", result.samples_ns);
}

template <typename Visitor, typename T>
void RecordFields(Visitor field, T& record) {
  field("date", record.date);
  field("device", record.device);
  field("server_version", record.server_version);
  field("arguments", record.arguments);
  field("point", record.point);
  if (!record.comparison) return SideFields(field, record.sides[0]);
  auto& comparison = *record.comparison;
  field("ratio", comparison.ratio);
  field("ci", comparison.ci);
  field("verdict", comparison.verdict);
  field.Added("verdict_withheld", comparison.verdict_withheld);
  field.Added("margin", comparison.margin);
  field.Added("confidence", comparison.confidence);
  field("warnings", comparison.warnings);
  SideFields(field.Inside("a"), record.sides[0]);
  SideFields(field.Inside("b"), record.sides[1]);
}

struct Writer {
  Writer Inside(const char* key) const { return {json[key]}; }

  template <typename T>
  void Added(const char* key, const T& value) const {
    (*this)(key, value);
  }

  template <typename T>
  void operator()(const char* key, const T& value) const {
    if constexpr (std::is_enum_v<T>) {
      json[key] = ToString(value);
    } else if constexpr (std::is_same_v<T, Interval>) {
      json[key] = {value.low, value.high};
    } else if constexpr (requires { value.has_value(); }) {
      if (value) (*this)(key, *value);
    } else if constexpr (std::is_same_v<T, Returned>) {
      std::visit([&](const auto& one) { json[key] = one; }, value);
      const double* number = std::get_if<double>(&value);
      if (number != nullptr && !std::isfinite(*number)) json[key] = Cat(*number);  // JSON has none.
    } else if constexpr (std::is_same_v<T, Counters>) {
      if (!value.empty()) json[key] = value;
    } else {
      json[key] = value;
    }
  }

  Json& json;
};

Error Damaged(std::string_view key, std::string_view fault) {
  return Error(ErrorKind::kBadArgument, Cat("\"", key, "\" ", fault));
}

struct Reader {
  const Json& At(const char* key) const {
    if (!json.contains(key)) throw Damaged(key, "is missing");
    return json.at(key);
  }
  Reader Inside(const char* key) const { return {At(key)}; }

  template <typename T>
  void Added(const char* key, T& value) const {
    if (json.contains(key)) (*this)(key, value);
  }

  template <typename T>
  void operator()(const char* key, T& value) const try {
    if constexpr (std::is_enum_v<T>) {
      value = Named<T>(key);
    } else if constexpr (std::is_same_v<T, Interval>) {
      value = {At(key).at(0).get<double>(), At(key).at(1).get<double>()};
    } else if constexpr (requires { value.has_value(); }) {
      if (json.contains(key)) (*this)(key, value.emplace());
    } else if constexpr (std::is_same_v<T, Returned>) {
      const Json& one = At(key);
      value = one.is_boolean() ? Returned(one.get<bool>())
              : one.is_number_unsigned() && one.get<uint64_t>() > INT64_MAX
                  ? Returned(one.get<uint64_t>())
              : one.is_number_integer() ? Returned(one.get<int64_t>())
              : one.is_number()         ? Returned(one.get<double>())
                                        : Returned(one.get<std::string>());
    } else if (!std::is_same_v<T, Counters> || json.contains(key)) {
      At(key).get_to(value);
    }
  } catch (const Json::exception&) {
    throw Damaged(key, "has the wrong type");
  }

  template <typename Enum>
  Enum Named(const char* key) const {
    constexpr int kLast = std::is_same_v<Enum, Verdict>
                              ? static_cast<int>(Verdict::kSlower)
                              : static_cast<int>(StopReason::kSampleLimit);
    for (int i = 0; i <= kLast; ++i) {
      if (At(key).get<std::string>() == ToString(static_cast<Enum>(i))) return static_cast<Enum>(i);
    }
    throw Damaged(key, "has an unknown value");
  }

  const Json& json;
};

Record ReadRecord(const Json& json) {
  Record record;
  if (json.contains("verdict")) record.comparison.emplace();
  record.sides.resize(record.comparison ? 2 : 1);
  RecordFields(Reader{json}, record);
  for (const RecordSide& side : record.sides) {
    const std::vector<double>& samples = side.result.samples_ns;
    const auto is_time = [](double ns) { return ns >= 0 && ns <= kLargest; };
    if (samples.empty() || !std::all_of(samples.begin(), samples.end(), is_time)) {
      throw Damaged("samples_ns", "must be a list of one or more times");
    }
  }
  return record;
}

Json Parse(std::string_view text) {
  try {
    return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
      if (depth > kDeepest) {
        throw Error(ErrorKind::kBadArgument, "it nests too deeply to be results");
      }
      return true;
    });
  } catch (const Json::exception& error) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      throw Error(ErrorKind::kBadArgument, "it is UTF-16; save it as UTF-8");
    }
    const std::string_view what = error.what();
    throw Error(ErrorKind::kBadArgument,
                Cat("it is not JSON:", what.substr(what.find(']') + 1, 200)));
  }
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

// One entry for each benchmark, at the median. Dashboards key on the name, and would take raw
// samples for as many benchmarks.
Json GoogleEntry(const Record& record, size_t side_index, size_t index) {
  const RecordSide& side = record.sides[side_index];
  const BenchResult& result = side.result;
  std::string name = side.function;
  if (record.comparison) name += side_index == 0 ? "/A" : "/B";
  for (const auto& [dimension, size] : SizesOf(record)) name += Cat("/", dimension, ":", size);
  if (side.server) name += "/" + *side.server;
  Json entry = {{"name", name},
                {"family_index", index},
                {"per_family_instance_index", 0},
                {"run_name", name},
                {"run_type", "iteration"},
                {"repetitions", 1},
                {"repetition_index", 0},
                {"threads", result.conditions.threads.value_or(1)},
                {"iterations", result.number * result.samples_ns.size()},
                {"real_time", result.median_ns},
                {"cpu_time", result.median_ns},
                {"time_unit", "ns"}};
  if (result.gbytes_per_s) entry["bytes_per_second"] = *result.gbytes_per_s * 1e9;
  if (result.gflops) entry["items_per_second"] = *result.gflops * 1e9;
  if (!result.warnings.empty()) entry["label"] = absl::StrJoin(result.warnings, " | ");
  return entry;
}

}  // namespace

std::string ToJson(std::span<const Record> records) {
  Json json = {{"format", kFormat}, {"format_version", kVersion}};
  for (const Record& record : records) {
    const bool alone = records.size() == 1 && record.point.empty() && !record.sides[0].server;
    RecordFields(Writer{alone ? json : json["results"].emplace_back()}, record);
  }
  return Dump(json);
}

absl::StatusOr<RetValue> FieldOf(const Record& record, std::string_view key) {
  Json json;
  RecordFields(Writer{json}, record);
  try {
    const Json& field = json.at(Json::json_pointer(Cat("/", key)));
    if (field.is_boolean()) return RetValue(field.get<bool>());
    return field.is_string() ? RetValue(field.get<std::string>()) : RetValue(field.get<double>());
  } catch (const Json::exception&) {
    return Failure(ErrorKind::kNotFound, "the record has no number, string or bool at '", key, "'");
  }
}

absl::StatusOr<std::vector<Record>> FromJson(std::string_view text) {
  return Catch([&] {
    const Json json = Parse(text);
    if (json.contains("error")) {
      throw Error(ErrorKind::kBadArgument,
                  "it holds the error of a run that failed, and no results");
    }
    if (!json.contains("format") || json["format"] != kFormat) {
      throw Error(ErrorKind::kBadArgument,
                  "it does not hold Farcall's results; save them with farcall bench --json");
    }
    int64_t version = 0;
    Reader{json}("format_version", version);
    if (version != kVersion) {
      throw Damaged("format_version",
                    Cat("is ", version, ", but this farcall reads version ", kVersion));
    }
    if (!json.contains("results")) return std::vector{ReadRecord(json)};
    std::vector<Record> records;
    for (const Json& item : json["results"]) records.push_back(ReadRecord(item));
    if (records.empty()) throw Damaged("results", "is empty");
    return records;
  });
}

std::string ToGoogleBenchmark(std::span<const Record> records) {
  const Conditions& conditions = records[0].sides[0].result.conditions;
  Json context = {{"date", records[0].date},
                  {"executable", records[0].sides[0].module},
                  {"cpu", conditions.cpu},
                  {"caches", Json::array()},
                  {"library_build_type", "release"}};
  if (const RecordSide& side = records[0].sides[0]; !side.compiler.empty()) {
    context["compiler"] = side.compiler;
    context["cflags"] = side.cflags;
  }
  if (conditions.frequency_hz) context["mhz_per_cpu"] = std::lround(*conditions.frequency_hz / 1e6);
  if (conditions.governor) context["cpu_scaling_enabled"] = *conditions.governor != "performance";
  Json entries = Json::array();
  for (const Record& record : records) {
    for (size_t side = 0; side < record.sides.size(); ++side) {
      entries.push_back(GoogleEntry(record, side, entries.size()));
    }
  }
  return Dump({{"context", context}, {"benchmarks", entries}});
}

}  // namespace farcall::results
