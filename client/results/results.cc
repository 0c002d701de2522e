#include "farcall/results.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "client/compile/compile.h"
#include "client/results/text.h"
#include "common/posix/file.h"

namespace farcall {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestResultsMib = 256;

struct FormatEntry {
  std::string_view name;
  std::string (*write)(std::span<const Record>);
};

// In the order of ResultFormat.
constexpr FormatEntry kResultFormats[] = {{"table", results::ToTable},
                                          {"json", results::ToJson},
                                          {"csv", results::ToCsv},
                                          {"google-benchmark", results::ToGoogleBenchmark},
                                          {"html", results::ToHtml}};

// A program can put records together itself, and the writers index into them.
void RequireWhole(std::span<const Record> records) {
  if (records.empty()) ThrowIfError(BadArgument("there are no results"));
  const auto is_empty = [](const RecordSide& side) { return side.result.samples_ns.empty(); };
  for (const Record& record : records) {
    if (record.sides.size() != (record.comparison ? 2 : 1) ||
        std::ranges::any_of(record.sides, is_empty)) {
      ThrowIfError(BadArgument("a record needs one side, or two and a comparison, with samples"));
    }
  }
}

// Adds the file's name to each label that an earlier file has too, as after.json's would be.
void TellApart(std::vector<Record>& read, const std::vector<Record>& earlier,
               const std::string& file) {
  std::set<std::string> taken;
  for (const Record& record : earlier) {
    if (!record.comparison) taken.insert(results::SideText(record.sides[0]));
  }
  for (Record& record : read) {
    if (record.comparison || !taken.contains(results::SideText(record.sides[0]))) continue;
    record.sides[0].module += Cat(" [", file, "]");
  }
}

}  // namespace

ResultFormat ParseResultFormat(std::string_view name) {
  const FormatEntry* found = std::ranges::find(kResultFormats, name, &FormatEntry::name);
  if (found == std::end(kResultFormats)) {
    ThrowIfError(BadArgument("'", name, "' is not table, json, csv, google-benchmark or html"));
  }
  return static_cast<ResultFormat>(found - kResultFormats);
}

ResultFormat ResultFormatOf(const fs::path& file) {
  const std::string extension = compile::ExtensionOf(file);
  if (extension == ".csv") return ResultFormat::kCsv;
  return extension == ".json" ? ResultFormat::kJson : ResultFormat::kHtml;
}

std::string FormatResults(std::span<const Record> records, ResultFormat format) {
  RequireWhole(records);
  return kResultFormats[static_cast<int>(format)].write(records);
}

std::vector<std::string> WarningsOf(std::span<const Record> records) {
  RequireWhole(records);
  return results::WarningDigest(records);
}

void SaveResults(const fs::path& file, std::span<const Record> records) {
  ThrowIfError(WriteFile(file, FormatResults(records, ResultFormatOf(file))));
}

std::vector<Record> ReadResults(const fs::path& file) {
  const Mapping text = ValueOrThrow(Mapping::OfFile(file));
  if (text.size() > kLargestResultsMib << 20) {
    ThrowIfError(
        BadArgument(file.string(), ": results may take ", kLargestResultsMib, " MiB at most"));
  }
  absl::StatusOr<std::vector<Record>> read = results::FromJson(text.view());
  ThrowIfError(WithContext(read.status(), file.string()));
  return *std::move(read);
}

std::vector<Record> ParseResults(std::string_view json) {
  return ValueOrThrow(results::FromJson(json));
}

std::string Report(const std::vector<fs::path>& files, ResultFormat format) {
  const bool is_for_people = format == ResultFormat::kHtml || format == ResultFormat::kTable;
  std::vector<Record> records;
  for (const fs::path& file : files) {
    std::vector<Record> read = ReadResults(file);
    if (is_for_people) TellApart(read, records, file.string());
    std::ranges::move(read, std::back_inserter(records));
  }
  return FormatResults(records, format);
}

GateResult Gate(std::span<const Record> records, double fraction) {
  using enum GateResult::Status;
  RequireWhole(records);
  if (!std::isfinite(fraction) || fraction < 0) {
    ThrowIfError(BadArgument("the gate needs a fraction, such as 0.03, but got ", fraction));
  }
  GateResult gate;
  for (const Record& record : records) {
    if (!record.comparison) {
      throw Error(ErrorKind::kBadArgument, "the gate needs comparisons, but got a lone benchmark");
    }
    const Comparison& comparison = *record.comparison;
    const bool trusted = !comparison.verdict_withheld;
    if (trusted && comparison.ci.high < 1 + fraction) continue;
    const bool sure = trusted && comparison.ci.low > 1 + fraction;
    if (gate.status != kSlower) gate.status = sure ? kSlower : kCannotTell;
    const std::optional<std::string>& server = record.sides[0].server;
    gate.reasons.push_back(Cat(
        server ? *server + ": " : "", results::PointText(record.point),
        record.point.empty() ? "" : ": ", sure ? "B is" : "cannot tell whether B is", " more than ",
        100 * fraction, "% slower", sure ? "" : "; raise the budget, or use a quieter machine"));
  }
  return gate;
}

}  // namespace farcall
