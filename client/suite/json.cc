#include "client/suite/json.h"

#include <nlohmann/json.hpp>

#include "client/workload/refuse.h"
#include "common/posix/file.h"

namespace farcall::suite {
namespace {

using Json = nlohmann::ordered_json;

// Adding a key does not change the version. Removing one, or changing its meaning, does.
constexpr int kVersion = 1;
constexpr const char* kFormat = "farcall.suite";
constexpr int kDeepest = 20;
constexpr size_t kLargestBaselineMib = 256;

std::string Dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::vector<SuiteRow> ParseRows(std::string_view text) {
  if (text.size() > kLargestBaselineMib << 20) {
    Refuse("it may take ", kLargestBaselineMib, " MiB at most");
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    Refuse("it is UTF-16; save it as UTF-8");
  }
  const Json json = Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
    if (depth > kDeepest) Refuse("it nests too deeply to be results");
    return true;
  });
  if (!json.contains("format") || json["format"] != kFormat) {
    Refuse("it does not hold a suite's results; save them with farcall suite -o FILE.json");
  }
  if (json.at("format_version") != kVersion) {
    Refuse("its format_version is ", Dump(json["format_version"]),
           ", but this farcall reads version ", kVersion);
  }
  std::vector<SuiteRow> rows;
  for (const Json& row : json.at("benchmarks")) {
    if (row.at("record").is_null()) continue;
    rows.push_back({.name = row.at("name"),
                    .device = row.at("device"),
                    .record = ParseResults(Dump(row["record"])).front(),
                    .inputs = row.at("inputs")});
  }
  return rows;
}

}  // namespace

std::string AsUtf8(const std::string& text) { return Json::parse(Dump(text)); }

std::string ToJson(const SuiteResult& result) {
  Json json = {{"format", kFormat},
               {"format_version", kVersion},
               {"name", result.name},
               {"status", ToString(result.status())},
               {"against", result.against.empty() ? Json() : Json(result.against)},
               {"fail_if_slower", result.fail_if_slower ? Json(*result.fail_if_slower) : Json()},
               {"benchmarks", Json::array()}};
  for (const SuiteRow& row : result.rows) {
    Json entry = {
        {"name", row.name},     {"status", ToString(row.status)}, {"message", row.message},
        {"device", row.device}, {"median_ns", nullptr},           {"ratio", nullptr},
        {"ratio_ci", nullptr},  {"inputs", row.inputs},           {"record", nullptr}};
    if (row.record) {
      entry["record"] = Json::parse(FormatResults({&*row.record, 1}, ResultFormat::kJson));
      entry["median_ns"] = row.record->sides.back().result.median_ns;
      if (const std::optional<Comparison>& both = row.record->comparison) {
        entry["ratio"] = both->ratio;
        entry["ratio_ci"] = {both->ci.low, both->ci.high};
      }
    }
    json["benchmarks"].push_back(std::move(entry));
  }
  return Dump(json, 2) + "\n";
}

std::vector<SuiteRow> ReadRows(const std::filesystem::path& file) {
  const Mapping text = ValueOrThrow(Mapping::OfFile(file));
  try {
    return ParseRows(text.view());
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    Refuse("the baseline ", file.string(), " is damaged:", what.substr(what.find(']') + 1, 200));
  } catch (const Error& error) {
    Refuse("the baseline ", file.string(), ": ", error.what());
  }
}

}  // namespace farcall::suite
