#include "client/profile/remarks.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/compile/toolchain.h"
#include "client/prototypes/module_declarations.h"
#include "client/workload/load.h"

namespace farcall::profile {
namespace {

// From "mm.c:5:26: missed: not vectorized: why" or "mm.c:5:7: remark: vectorized loop [-Rpass=x]".
std::optional<Remark> ParseRemark(absl::string_view line) {
  for (const absl::string_view kind : {": optimized: ", ": missed: ", ": remark: "}) {
    const size_t at = line.find(kind);
    if (at == absl::string_view::npos) continue;
    const absl::string_view without_column = line.substr(0, line.rfind(':', at - 1));
    const size_t colon = without_column.rfind(':');
    absl::string_view text = line.substr(at + kind.size());
    text = absl::StripAsciiWhitespace(text.substr(0, text.find(" [-Rpass")));
    Remark remark = {.text = Cat(text)};
    if (!absl::SimpleAtoi(without_column.substr(colon + 1), &remark.line)) break;
    std::error_code ignored;
    remark.file =
        std::filesystem::absolute(Cat(without_column.substr(0, colon)), ignored).lexically_normal();
    remark.vectorized = kind == ": optimized: " || absl::StartsWith(text, "vectorized loop");
    return remark;
  }
  return std::nullopt;
}

// Both compilers say that a loop has failed in one remark, and why in another. The reason takes the
// place of the bare verdict. GCC gives it after that, at the line of some statement, which may be
// in an inner loop that has not failed. Its other remarks of that kind are about straight code.
std::vector<Remark> ParseRemarks(const std::string& printed) {
  std::vector<Remark> remarks;
  for (const absl::string_view line : absl::StrSplit(printed, '\n')) {
    std::optional<Remark> remark = ParseRemark(line);
    if (!remark) continue;
    const std::string& text = remark->text;
    const std::string last = remarks.empty() ? "" : remarks.back().text;
    const bool is_reason = text.starts_with("not vectorized") || text.starts_with("statement clob");
    if (is_reason) {
      if (last == "couldn't vectorize loop") remarks.back().text = text;
    } else if (text.find("loop") != std::string::npos &&
               (text != "loop not vectorized" || !last.starts_with("loop not vectorized: "))) {
      remarks.push_back(*std::move(remark));
    }
  }
  std::set<std::tuple<std::string, int, std::string>> seen;
  std::erase_if(remarks, [&](const Remark& remark) {
    return !seen.emplace(remark.file, remark.line, remark.text).second;
  });
  return remarks;
}

// The compiler may have been given the folder by another name, through a link.
bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return a == b || std::filesystem::equivalent(a, b, ignored);
}

}  // namespace

std::vector<Remark> CompileForRemarks(Session& session, const ModuleSpec& module) {
  std::vector<std::filesystem::path> inputs = {module.name};
  inputs.insert(inputs.end(), module.build.sources.begin(), module.build.sources.end());
  if (!workload::IsFileName(module.name) || !compile::NeedsBuilding(module.name) ||
      std::ranges::none_of(inputs, compile::IsCOrCxx)) {
    return {};
  }
  BuildOptions build = module.build;
  const bool is_cxx = std::ranges::any_of(inputs, compile::IsCxx);
  const compile::Toolchain toolchain =
      ValueOrThrow(compile::FindToolchain(is_cxx ? compile::Driver::kCxx : compile::Driver::kC,
                                          session.Info(), prototypes::CompileOptionsOf(build)));
  if (toolchain.is_clang) {
    for (const char* kind : {"", "-missed", "-analysis"}) {
      build.flags.push_back(Cat("-Rpass", kind, "=loop-vectorize"));
    }
  } else {
    build.flags.emplace_back("-fopt-info-vec-optimized-missed");
  }
  build.flags.emplace_back("-fdiagnostics-color=never");
  const compile::Library library =
      ValueOrThrow(compile::Build(inputs, session.Info(), prototypes::CompileOptionsOf(build)));
  const prototypes::NamedFunctions named =
      prototypes::BuildNamedFunctions(session, inputs, build, library);
  return ParseRemarks(named.library ? named.library->warnings : library.warnings);
}

void AddRemarks(const std::vector<Remark>& remarks, std::vector<HotCode>& hot_code) {
  for (HotCode& hot : hot_code) {
    std::set<std::pair<std::string, int>> lines;
    for (const InstructionShare& each : hot.instructions) lines.emplace(each.file, each.line);
    const auto is_on_its_lines = [&](const Remark& remark) {
      return std::ranges::any_of(lines, [&](const auto& line) {
        return line.second == remark.line && IsSameFile(line.first, remark.file);
      });
    };
    if (!hot.is_loop) continue;
    std::ranges::copy_if(remarks, std::back_inserter(hot.remarks), is_on_its_lines);
  }
}

}  // namespace farcall::profile
