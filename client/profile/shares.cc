#include "client/profile/shares.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/posix/file.h"

namespace farcall::profile {
namespace {

constexpr size_t kLargestSourceFile = 8 << 20;
constexpr size_t kMostSourceFiles = 64;

template <typename Key, typename Entry>
std::vector<Entry> LargestFirst(std::map<Key, Entry> entries) {
  std::vector<Entry> sorted;
  sorted.reserve(entries.size());
  for (auto& entry : entries) sorted.push_back(std::move(entry.second));
  std::ranges::stable_sort(sorted, std::greater(), &Entry::share);
  return sorted;
}

std::vector<FunctionShare> SumFunctions(const SideProfile& profile) {
  const double all_ns = SampledNs(profile);
  std::map<std::pair<std::string, std::string>, FunctionShare> functions;
  for (const SampledStack& stack : profile.stacks) {
    const double share = static_cast<double>(stack.cpu_ns) / all_ns;
    std::set<const FunctionShare*> counted;  // A recursive function counts once.
    for (const size_t index : stack.locations) {
      const CodeLocation& location = profile.locations[index];
      for (const StackFrame& frame : location.frames) {
        const FunctionShare fresh = {frame.function, location.library, 0, 0, true};
        FunctionShare& sum =
            functions.try_emplace({frame.function, location.library}, fresh).first->second;
        sum.inlined &= &frame != &location.frames.back();
        if (counted.empty()) sum.share = std::min(sum.share + share, 1.0);
        if (counted.insert(&sum).second) sum.total_share = std::min(sum.total_share + share, 1.0);
      }
    }
  }
  std::vector<FunctionShare> sorted = LargestFirst(std::move(functions));
  std::ranges::stable_sort(sorted, std::greater(), [](const FunctionShare& function) {
    return std::pair(function.share, function.total_share);
  });
  return sorted;
}

std::vector<LineShare> SumLines(const SideProfile& profile) {
  const double all_ns = SampledNs(profile);
  std::map<std::pair<std::string, int>, LineShare> lines;
  for (const SampledStack& stack : profile.stacks) {
    const auto& [function, file, line] = profile.locations[stack.locations[0]].frames[0];
    if (line <= 0) continue;
    LineShare& sum = lines.try_emplace({file, line}, LineShare{file, line, function}).first->second;
    sum.share = std::min(sum.share + static_cast<double>(stack.cpu_ns) / all_ns, 1.0);
  }
  return LargestFirst(std::move(lines));
}

// A line ends as it does for a compiler: with LF, CRLF or CR.
std::vector<std::string> LinesOf(absl::string_view text) {
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  std::vector<std::string> lines;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    for (const absl::string_view part : absl::StrSplit(absl::StripSuffix(line, "\r"), '\r')) {
      lines.emplace_back(part);
    }
  }
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace

double SampledNs(const SideProfile& profile) {
  double ns = 0;
  for (const SampledStack& stack : profile.stacks) ns += static_cast<double>(stack.cpu_ns);
  return std::max(ns, 1.0);
}

void AddShares(SideProfile& profile) {
  profile.functions = SumFunctions(profile);
  profile.lines = SumLines(profile);
  for (LineShare& line : profile.lines) {
    if (!profile.sources.contains(line.file) && profile.sources.size() < kMostSourceFiles) {
      const absl::StatusOr<Mapping> file = Mapping::OfFile(line.file);
      if (file.ok() && file->size() <= kLargestSourceFile) {
        profile.sources[line.file] = LinesOf({file->data(), file->size()});
      }
    }
    line.text = SourceLine(profile, line.file, line.line);
  }
}

std::string SourceLine(const SideProfile& profile, const std::string& file, int line) {
  const auto source = profile.sources.find(file);
  if (source == profile.sources.end() || line < 1 ||
      std::cmp_greater(line, source->second.size())) {
    return "";
  }
  return std::string(absl::StripAsciiWhitespace(source->second[line - 1]));
}

std::vector<ProfileChange> FindChanges(const ProfileResult& result) {
  const bool by_operator = !result.sides[0].operators.empty() && !result.sides[1].operators.empty();
  std::map<std::string, ProfileChange> by_name;
  for (size_t i = 0; i < 2; ++i) {
    const auto add = [&](const std::string& name, double ns) {
      ProfileChange& change = by_name.try_emplace(name, ProfileChange{name}).first->second;
      (i == 0 ? change.a_ns : change.b_ns) += ns;
    };
    if (by_operator) {
      for (const OperatorShare& each : result.sides[i].operators) add(each.type, each.time_ns);
      continue;
    }
    const BenchResult& times = result.record.sides[i].result;
    for (const FunctionShare& each : result.sides[i].functions) {
      if (each.share > 0) add(each.name, each.share * times.net_mean_ns.value_or(times.median_ns));
    }
  }
  std::vector<ProfileChange> changes;
  changes.reserve(by_name.size());
  for (auto& entry : by_name) changes.push_back(std::move(entry.second));
  std::ranges::stable_sort(changes, std::greater(), [](const ProfileChange& change) {
    return std::abs(change.b_ns - change.a_ns);
  });
  return changes;
}

}  // namespace farcall::profile
