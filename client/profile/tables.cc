#include "client/profile/tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/profile/shares.h"
#include "client/results/text.h"

namespace farcall::profile {
namespace {

using results::BytesText;
using results::FourDigits;
using results::TimeText;
using Words = std::vector<std::string>;

// A function or a line with less than this is not listed.
constexpr double kLeastListedShare = 0.002;
// Under this share of its roof, a function is held back by something else.
constexpr double kFarBelowRoof = 0.25;
constexpr double kRounding = 0.999;

std::string Listed(Words parts, const char* separator = ", ") {
  std::erase(parts, "");
  return absl::StrJoin(parts, separator);
}

// Empty if the value is absent.
template <typename T, typename Write>
std::string IfKnown(const std::optional<T>& value, Write write, std::string_view after) {
  return value ? Cat(write(*value), after) : "";
}

std::string SamplesText(const SideProfile& profile) {
  if (profile.samples == 0) return "";
  // The 95% interval of a share of one half, which is the widest.
  const double points = 98 / std::sqrt(static_cast<double>(profile.samples));
  return absl::StrFormat("%d by %s, in %d calls; shares are within ±%.1f points", profile.samples,
                         profile.sampler == ProfileSampler::kTimer ? "a timer" : "perf_event_open",
                         profile.calls, points);
}

std::string CpuText(const SideProfile& profile) {
  if (profile.samples == 0) return "";
  return absl::StrFormat("%.1f threads busy, %.0f%% in the operating system", profile.busy_threads,
                         100 * profile.system_share);
}

std::string CountersText(const SideProfile& profile) {
  Words parts;
  for (const auto& [name, count] : profile.counters) {
    if (count < 0.01) continue;
    parts.push_back(Cat(FourDigits(count), " ", absl::StrReplaceAll(name, {{"_", " "}})));
  }
  const auto cycles = profile.counters.find("cycles");
  const auto instructions = profile.counters.find("instructions");
  if (cycles != profile.counters.end() && instructions != profile.counters.end() &&
      cycles->second > 0) {
    parts.push_back(
        absl::StrFormat("%.2f instructions a cycle", instructions->second / cycles->second));
  }
  return Listed(parts);
}

std::string RoofsText(const Roofline& roofs) {
  Words levels;
  for (const MemoryLevel& level : roofs.levels) {
    levels.push_back(absl::StrFormat("%s %.3g", level.name, level.gbytes_per_s));
  }
  return Cat(FourDigits(roofs.peak_gflops), " GFLOP/s in ", roofs.dtype, "; ", Listed(levels),
             " GB/s; on ", roofs.threads, roofs.threads == 1 ? " thread" : " threads");
}

std::string LimitText(const Roofline& roofs) {
  const std::string share =
      absl::StrFormat("%.*f%%", roofs.share_of_roof < 0.1 ? 1 : 0, 100 * roofs.share_of_roof);
  const std::string traffic = Cat(FourDigits(roofs.gbytes_per_s), " GB/s, ", share, " of what ",
                                  roofs.levels[roofs.level].name, " gives");
  if (roofs.bound == Roofline::Bound::kUnknown) {
    if (roofs.share_of_roof < 1) return Cat("unknown without its flops; it moves only ", traffic);
    if (roofs.gflops.value_or(0) / roofs.peak_gflops >= roofs.share_of_roof * kRounding) {
      return Cat("unknown: its flops would be ", share, " of the peak in ", roofs.dtype);
    }
    return Cat("unknown: it would move ", traffic, "; give the bytes that it really touches");
  }
  const bool is_memory = roofs.bound == Roofline::Bound::kMemory;
  return Cat(is_memory ? "memory-bound" : "compute-bound",
             roofs.share_of_roof < kFarBelowRoof ? ", but far below that roof: " : ": ",
             is_memory ? traffic : Cat(share, " of the peak"));
}

std::string ModelText(const ModelCosts& model) {
  return Listed({IfKnown(model.load_ns, TimeText, " to load"),
                 IfKnown(model.first_inference_ns, TimeText, " for the first inference"),
                 IfKnown(model.peak_memory_bytes, BytesText, " at the peak")});
}

std::string OperatorsText(const SideProfile& profile) {
  if (profile.operators.empty()) return "";
  double all_ns = 0;
  double fallen_share = 0;
  for (const OperatorShare& each : profile.operators) {
    all_ns += each.time_ns;
    if (each.fell_back) fallen_share += each.share;
  }
  const auto fallen = std::ranges::count(profile.operators, true, &OperatorShare::fell_back);
  const auto whole_ns = profile.model ? profile.model->inference_ns : std::nullopt;
  return Listed({Cat(profile.operators.size(), " take ", TimeText(all_ns),
                     whole_ns ? Cat(" of an inference of ", TimeText(*whole_ns)) : ""),
                 fallen == 0 ? ""
                             : absl::StrFormat("%d fell off the fast delegate, with %.1f%%", fallen,
                                               100 * fallen_share)},
                "; ");
}

std::vector<std::pair<std::string, std::string>> KernelFacts(const KernelResources& kernel) {
  const auto count = [](int number) { return Cat(number); };
  const auto percent = [](double share) { return absl::StrFormat("%.0f%%", 100 * share); };
  const std::string limit =
      kernel.occupancy_limit.empty() ? "" : ", limited by " + kernel.occupancy_limit;
  return {
      {"thread", Listed({IfKnown(kernel.registers, count, " registers"),
                         IfKnown(kernel.private_bytes, BytesText, " of private memory"),
                         IfKnown(kernel.spill_bytes, BytesText, " spilled")})},
      {"block", Listed({IfKnown(kernel.block_threads, count, " threads"),
                        IfKnown(kernel.most_block_threads, count, " allowed"),
                        IfKnown(kernel.warp_threads, count, " in a warp"),
                        IfKnown(kernel.local_bytes, BytesText, " of local memory")})},
      {"occupancy", IfKnown(kernel.occupancy, percent, limit)},
      {"transfer",
       Listed({IfKnown(kernel.upload_ns, TimeText, " to upload " + BytesText(kernel.upload_bytes)),
               IfKnown(kernel.download_ns, TimeText,
                       " to download " + BytesText(kernel.download_bytes))})}};
}

void Limit(Table& table, size_t most_rows) {
  table.left_out = table.rows.size() - std::min(table.rows.size(), most_rows + 1);
  table.rows.resize(table.rows.size() - table.left_out);
}

}  // namespace

std::string ShareText(double share) {
  return share > 0 ? absl::StrFormat("%.1f%%", 100 * share) : "";
}

std::string PlaceText(const std::string& file, int line) {
  return Cat(std::filesystem::path(file).filename().string(), ":", line);
}

std::string TitleOf(const ProfileResult& result, size_t side) {
  const char* letter = result.sides.size() == 1 ? "" : side == 0 ? "A: " : "B: ";
  return Listed(
      {letter + results::SideText(result.record.sides[side]), results::SizeText(result.record)});
}

std::vector<std::pair<std::string, std::string>> FactsOf(const ProfileResult& result, size_t side) {
  const SideProfile& profile = result.sides[side];
  auto facts = results::Facts(result.record.sides[side].result);
  std::erase_if(facts, [](const auto& fact) {
    constexpr std::string_view kLeftOut[] = {"spread", "samples", "rounds", "noise", "per call"};
    return std::ranges::count(kLeftOut, fact.first) != 0;
  });
  facts.insert(
      facts.end(),
      {{"samples", SamplesText(profile)},
       {"cpu", CpuText(profile)},
       {"per call", CountersText(profile)},
       {"counters", profile.why_no_counters.empty() ? "" : "none: " + profile.why_no_counters},
       {"roofs", IfKnown(profile.roofline, RoofsText, "")},
       {"limit", IfKnown(profile.roofline, LimitText, "")},
       {"model", IfKnown(profile.model, ModelText, "")},
       {"operators", OperatorsText(profile)}});
  if (profile.kernel) std::ranges::move(KernelFacts(*profile.kernel), std::back_inserter(facts));
  facts.emplace_back("kept", profile.kept.string());
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

std::vector<Table> TablesOf(const SideProfile& profile, size_t most_rows) {
  Table operators = {
      "Operators", 3, {{"share", "time", "#", "operator", "shapes", "backend", "name"}}};
  for (const OperatorShare& each : profile.operators) {
    operators.rows.push_back(
        {ShareText(each.share), TimeText(each.time_ns), Cat(each.index), each.type,
         Cat(Listed(each.inputs, " "), " -> ", Listed(each.outputs, " ")),
         Listed({each.backend, each.fell_back ? "(fell off)" : ""}, " "), each.name});
  }
  Table functions = {"Functions", 2, {{"own", "total", "function", "library"}}};
  for (const FunctionShare& each : profile.functions) {
    if (each.total_share < kLeastListedShare) continue;
    functions.rows.push_back({ShareText(each.share), ShareText(each.total_share),
                              each.name + (each.inlined ? " (inlined)" : ""), each.library});
  }
  Table lines = {"Lines", 1, {{"share", "line", "source"}}};
  for (const LineShare& each : profile.lines) {
    if (each.share < kLeastListedShare) continue;
    lines.rows.push_back({ShareText(each.share), PlaceText(each.file, each.line),
                          each.text.empty() ? "in " + each.function : each.text});
  }
  std::vector<Table> tables = {std::move(operators), std::move(functions), std::move(lines)};
  std::erase_if(tables, [](const Table& table) { return table.rows.size() == 1; });
  for (Table& table : tables) Limit(table, most_rows);
  return tables;
}

Table TableOfChanges(const ProfileResult& result, size_t most_rows) {
  Table table = {"What changed", 3, {{"A", "B", "change", "in one call"}}};
  double all_ns = 0;
  for (const ProfileChange& change : result.changes) all_ns += std::max(change.a_ns, change.b_ns);
  const auto time = [](double ns) { return ns > 0 ? TimeText(ns) : "-"; };
  for (const auto& [name, a_ns, b_ns] : result.changes) {
    if (std::max(a_ns, b_ns) < kLeastListedShare * all_ns) continue;
    table.rows.push_back({time(a_ns), time(b_ns),
                          (b_ns < a_ns ? "-" : "+") + TimeText(std::abs(b_ns - a_ns)), name});
  }
  Limit(table, most_rows);
  return table;
}

std::string TitleOf(const HotCode& hot) {
  return Cat(hot.is_loop ? "Loop in " : "Straight code in ", hot.function,
             hot.line > 0 ? " at " + PlaceText(hot.file, hot.line) : "", ": ",
             ShareText(hot.share));
}

std::vector<ListingRow> ListingOf(const SideProfile& profile, const HotCode& hot, size_t most) {
  const std::vector<InstructionShare>& all = hot.instructions;
  std::vector<bool> is_shown(all.size(), all.size() <= most);
  std::vector<size_t> hottest(all.size());
  std::iota(hottest.begin(), hottest.end(), 0);
  std::ranges::stable_sort(hottest, std::greater(), [&](size_t i) { return all[i].share; });
  // A sample mostly falls on the instruction after the slow one.
  for (const size_t i : std::span(hottest).first(std::min(all.size(), most / 2))) {
    if (all[i].share > 0) is_shown[i] = is_shown[i - std::min<size_t>(i, 1)] = true;
  }
  std::vector<ListingRow> rows;
  std::string last_place;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!is_shown[i]) {
      if (i == 0 || is_shown[i - 1]) rows.push_back({.text = "..."});
      continue;
    }
    const auto& [address, text, share, file, line] = all[i];
    const std::string place = PlaceText(file, line);
    if (line > 0 && place != std::exchange(last_place, place)) {
      rows.push_back({true, 0, place, SourceLine(profile, file, line)});
    }
    rows.push_back({false, share, Cat(absl::Hex(address)), text});
  }
  return rows;
}

}  // namespace farcall::profile
