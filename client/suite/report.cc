// FormatSuite of farcall/suite.h, and the names of its formats.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/compile/compile.h"
#include "client/results/page.h"
#include "client/results/text.h"
#include "client/suite/json.h"
#include "client/workload/refuse.h"

namespace farcall::suite {
namespace {

using Cells = std::vector<std::string>;

// GitHub refuses a comment of more than 65,536 characters.
constexpr size_t kLongestNote = 1500;

std::string Change(double ratio) { return absl::StrFormat("%+.1f%%", 100 * (ratio - 1)); }

std::string ResultWord(const SuiteResult& result, const SuiteRow& row) {
  if (row.status == SuiteRow::Status::kCannotTell) return "cannot tell";
  if (row.status != SuiteRow::Status::kPassed || result.fail_if_slower || !row.record ||
      !row.record->comparison) {
    return std::string(ToString(row.status));
  }
  return std::string(ToString(row.record->comparison->verdict));
}

// The headings, and then a line for each row. Only the first column has the user's text.
std::vector<Cells> TableOf(const SuiteResult& result) {
  const bool compares = !result.against.empty();
  std::vector<Cells> table = {
      compares ? Cells{"benchmark", "before", "now", "change", "interval", "result"}
               : Cells{"benchmark", "median", "95% interval", "result"}};
  for (const SuiteRow& row : result.rows) {
    Cells& cells = table.emplace_back(table[0].size());
    cells.front() = row.name;
    cells.back() = ResultWord(result, row);
    if (!row.record) continue;
    const BenchResult& now = row.record->sides.back().result;
    if (!compares) {
      cells[1] = results::TimeText(now.median_ns);
      cells[2] = Cat(results::TimeText(now.ci_ns.low), " to ", results::TimeText(now.ci_ns.high));
      continue;
    }
    // A ratio is of the net means.
    cells[2] = results::TimeText(now.net_mean_ns.value_or(now.median_ns));
    if (const std::optional<Comparison>& both = row.record->comparison) {
      const BenchResult& before = row.record->sides[0].result;
      cells[1] = results::TimeText(before.net_mean_ns.value_or(before.median_ns));
      cells[3] = Change(both->ratio);
      cells[4] = Cat(Change(both->ci.low), " to ", Change(both->ci.high));
    }
  }
  return table;
}

// "10 benchmarks against main, with a gate of 3%: 9 passed, 1 slower"
std::string Summary(const SuiteResult& result, const std::string& against) {
  std::map<SuiteRow::Status, size_t> counts;
  for (const SuiteRow& row : result.rows) ++counts[row.status];
  Cells parts;
  for (const auto& [status, count] : counts) {
    parts.push_back(absl::StrReplaceAll(Cat(count, " ", ToString(status)), {{"_", " "}}));
  }
  return Cat(
      result.rows.size(), result.rows.size() == 1 ? " benchmark" : " benchmarks",
      result.against.empty() ? "" : " against " + against,
      result.fail_if_slower ? Cat(", with a gate of ", 100 * *result.fail_if_slower, "%") : "",
      ": ", absl::StrJoin(parts, ", "));
}

// Valid UTF-8, with no control character but the line break.
std::string CleanLines(const std::string& text) {
  Cells lines = absl::StrSplit(AsUtf8(text), '\n');
  for (std::string& line : lines) line = results::Printable(line);
  return absl::StrJoin(lines, "\n");
}

std::string SuiteTable(const SuiteResult& result) {
  std::string text = results::Aligned(TableOf(result), "") + "\n";
  for (const SuiteRow& row : result.rows) {
    if (row.message.empty()) continue;
    text += Cat(results::Printable(row.name), ": ", CleanLines(row.message), "\n");
  }
  return text + results::Printable(Summary(result, result.against)) + "\n";
}

// More backticks than `text` has in a row.
std::string Fence(const std::string& text, size_t least) {
  size_t longest = 0;
  size_t run = 0;
  for (const char c : text) longest = std::max(longest, run = c == '`' ? run + 1 : 0);
  return std::string(std::max(least, longest + 1), '`');  // NOLINT(*-braced-init-list)
}

// In a code span nothing is markup, a link or a mention.
std::string Code(const std::string& given) {
  const std::string text = given.empty() ? " " : results::Printable(AsUtf8(given));
  const std::string fence = Fence(text, 1);
  const char* padding = fence.size() > 1 ? " " : "";
  return Cat(fence, padding, text, padding, fence);
}

std::string SuiteMarkdown(const SuiteResult& result) {
  std::string text = Cat("### ", Code(result.name), result.passed() ? " passed" : " did not pass",
                         "\n\n", Summary(result, Code(result.against)), ".\n\n");
  std::vector<Cells> table = TableOf(result);
  for (size_t i = 1; i < table.size(); ++i) {
    // A bar ends a cell even in a code span, and parsers disagree on one that follows a backslash.
    table[i].front() =
        absl::StrReplaceAll(Code(table[i].front()), {{"\\|", "\\ \\|"}, {"|", "\\|"}});
    if (result.rows[i - 1].status <= SuiteRow::Status::kNew) continue;
    table[i].back() = Cat("**", table[i].back(), "**");
  }
  Cells rule(table[0].size(), "--:");
  rule.front() = rule.back() = ":--";
  table.insert(table.begin() + 1, rule);
  for (const Cells& cells : table) text += Cat("| ", absl::StrJoin(cells, " | "), " |\n");
  for (const SuiteRow& row : result.rows) {
    if (row.status <= SuiteRow::Status::kNew) continue;
    const std::string note = CleanLines(row.message.substr(0, kLongestNote));
    // A line that begins with three backticks would open a block, so the name does not come first.
    text += Cat("\nOf ", Code(row.name), ":\n\n", Fence(note, 3), "\n", note, "\n", Fence(note, 3),
                "\n");
  }
  return text;
}

std::string Xml(const std::string& text) {
  return absl::StrReplaceAll(results::Escape(CleanLines(text)),
                             {{"\n", "&#10;"}, {"\xEF\xBF\xBE", "?"}, {"\xEF\xBF\xBF", "?"}});
}

std::string SuiteJunit(const SuiteResult& result) {
  const std::vector<Cells> table = TableOf(result);
  std::map<std::string, int> counts;
  std::string cases;
  for (size_t i = 0; i < result.rows.size(); ++i) {
    const SuiteRow& row = result.rows[i];
    Cells figures;
    for (size_t column = 1; column < table[0].size(); ++column) {
      const std::string& cell = table[i + 1][column];
      if (!cell.empty()) figures.push_back(Cat(table[0][column], ": ", cell));
    }
    const double seconds = row.record ? row.record->sides.back().result.median_ns / 1e9 : 0;
    absl::StrAppendFormat(&cases, R"(    <testcase classname="%s" name="%s" time="%.9f">)",
                          Xml(result.name), Xml(row.name), seconds);
    if (row.status != SuiteRow::Status::kPassed) {
      const bool is_gated = result.fail_if_slower && row.status != SuiteRow::Status::kNew;
      const char* tag = row.status == SuiteRow::Status::kFailed ? "error"
                        : is_gated                              ? "failure"
                                                                : "skipped";
      ++counts[tag];
      cases += Cat("<", tag, " message=\"", Xml(row.message.substr(0, row.message.find('\n'))),
                   "\">", Xml(row.message), "</", tag, ">");
    }
    cases += Cat("<system-out>", Xml(absl::StrJoin(figures, "\n")), "</system-out></testcase>\n");
  }
  return Cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"",
             Xml(result.name), "\" tests=\"", result.rows.size(), "\" failures=\"",
             counts["failure"], "\" errors=\"", counts["error"], "\" skipped=\"", counts["skipped"],
             "\">\n", cases, "  </testsuite>\n</testsuites>\n");
}

std::string SuitePage(const SuiteResult& result) {
  using results::Escape;
  std::string body = Cat("<p><b>", Escape(Summary(result, result.against)), "</b></p>",
                         results::TextTable(TableOf(result)));
  std::vector<Record> records;
  for (const SuiteRow& row : result.rows) {
    if (row.record) records.push_back(*row.record);
    if (row.message.empty()) continue;
    body += Cat("<h3>", Escape(row.name), "</h3><pre class=\"scroll\">",
                Escape(CleanLines(row.message)), "</pre>\n");
  }
  if (!records.empty()) body += Cat("<h2>Functions</h2>\n", results::ToHtmlBody(records));
  return results::Page(result.name, body);
}

struct SuiteFormatEntry {
  std::string_view name;
  std::string_view extension;
  std::string (*write)(const SuiteResult&);
};

// In the order of SuiteFormat.
constexpr SuiteFormatEntry kSuiteFormats[] = {{"table", ".txt", SuiteTable},
                                              {"json", ".json", ToJson},
                                              {"markdown", ".md", SuiteMarkdown},
                                              {"junit", ".xml", SuiteJunit},
                                              {"html", ".html", SuitePage}};

}  // namespace
}  // namespace farcall::suite

namespace farcall {

SuiteFormat ParseSuiteFormat(std::string_view name) {
  const auto* found = std::ranges::find(suite::kSuiteFormats, name, &suite::SuiteFormatEntry::name);
  if (found == std::end(suite::kSuiteFormats)) {
    Refuse("'", name, "' is not table, json, markdown, junit or html");
  }
  return static_cast<SuiteFormat>(found - suite::kSuiteFormats);
}

SuiteFormat SuiteFormatOf(const std::filesystem::path& file) {
  const auto* found = std::ranges::find(suite::kSuiteFormats, compile::ExtensionOf(file),
                                        &suite::SuiteFormatEntry::extension);
  if (found == std::end(suite::kSuiteFormats)) {
    Refuse("cannot tell the format of ", file.string(),
           "; end its name in .json, .md, .xml, .html or .txt");
  }
  return static_cast<SuiteFormat>(found - suite::kSuiteFormats);
}

std::string FormatSuite(const SuiteResult& result, SuiteFormat format) {
  // A program can put rows together itself. This throws for a record that is not whole.
  for (const SuiteRow& row : result.rows) {
    if (row.record) WarningsOf({&*row.record, 1});
  }
  return suite::kSuiteFormats[static_cast<int>(format)].write(result);
}

}  // namespace farcall
