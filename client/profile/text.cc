// The summary for a terminal.
#include "client/results/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/profile/formats.h"
#include "client/profile/tables.h"

namespace farcall::profile {
namespace {

constexpr size_t kTerminalRows = 12;
constexpr size_t kTerminalLoops = 3;
constexpr size_t kTerminalInstructions = 24;
constexpr size_t kWidestCell = 90;

bool BeginsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

// It cannot steer the terminal, and is cut short if it is long.
std::string CellText(std::string text) {
  std::ranges::replace(text, '\t', ' ');
  if (text.size() <= kWidestCell) return results::Printable(std::move(text));
  size_t end = kWidestCell - 3;
  while (end > 0 && !BeginsCharacter(text[end])) --end;
  return results::Printable(text.substr(0, end)) + "...";
}

std::string TableText(Table table) {
  std::vector<size_t> widths(table.rows[0].size());
  const auto width = [](const std::string& cell) -> size_t {
    return std::ranges::count_if(cell, BeginsCharacter);
  };
  for (std::vector<std::string>& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = CellText(std::move(row[i]));
      widths[i] = std::max(widths[i], width(row[i]));
    }
  }
  std::string text = "\n";
  for (const std::vector<std::string>& row : table.rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width(row[i]), ' ');
      line += i < table.figures ? Cat("  ", padding, row[i]) : Cat("  ", row[i], padding);
    }
    text += Cat(absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table.left_out == 0 ? text : Cat(text, "  and ", table.left_out, " more\n");
}

std::string HotCodeText(const SideProfile& profile, const HotCode& hot) {
  std::string text = Cat("\n  ", results::Printable(TitleOf(hot)), "\n");
  for (const Remark& remark : hot.remarks) {
    text += Cat("    compiler, at ", CellText(PlaceText(remark.file, remark.line)), ": ",
                results::Printable(remark.text), "\n");
  }
  for (const ListingRow& row : ListingOf(profile, hot, kTerminalInstructions)) {
    text += row.is_source ? Cat("    ", CellText(row.place), "  ", CellText(row.text), "\n")
                          : absl::StrFormat("    %8s  %6s  %s\n", ShareText(row.share), row.place,
                                            CellText(row.text));
  }
  return text;
}

std::string SideText(const ProfileResult& result, size_t side) {
  const SideProfile& profile = result.sides[side];
  std::string text = results::Printable(TitleOf(result, side)) + "\n";
  for (const auto& [label, fact] : FactsOf(result, side)) {
    absl::StrAppendFormat(&text, "  %-9s %s\n", label, results::Printable(fact));
  }
  for (const std::string& note : profile.notes) {
    absl::StrAppendFormat(&text, "  %-9s %s\n", "note", results::Printable(note));
  }
  for (Table& table : TablesOf(profile, kTerminalRows)) text += TableText(std::move(table));
  // A runtime's own loops are nothing that a model's author can change.
  const size_t loops = !profile.operators.empty() ? 0
                       : result.sides.size() == 1 ? kTerminalLoops
                                                  : 1;
  for (size_t i = 0; i < std::min(loops, profile.hot_code.size()); ++i) {
    text += HotCodeText(profile, profile.hot_code[i]);
  }
  return text;
}

}  // namespace

std::string ToText(std::span<const ProfileResult> results) {
  std::string text;
  for (const ProfileResult& result : results) {
    for (size_t side = 0; side < result.sides.size(); ++side) {
      text += Cat(text.empty() ? "" : "\n", SideText(result, side));
    }
    if (!result.record.comparison) continue;
    text += Cat("\n", results::VerdictText(*result.record.comparison), "\n");
    if (!result.changes.empty()) text += TableText(TableOfChanges(result, kTerminalRows));
  }
  return text;
}

}  // namespace farcall::profile
