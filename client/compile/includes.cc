#include "client/compile/includes.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/posix/file.h"

namespace farcall::compile {
namespace {

// A header is put in each time that it is included, so a web of them can grow without bound.
constexpr size_t kMostExpandedBytes = 64 << 20;

// The line without its comments. `in_comment` says whether it begins and ends inside one.
std::string CodeOfLine(absl::string_view line, bool& in_comment) {
  std::string code;
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const absl::string_view pair = line.substr(i, 2);
    if (quote == 0 && pair == (in_comment ? "*/" : "/*")) {
      in_comment = !in_comment;
      code += ' ';
      ++i;
    } else if (!in_comment) {
      if (quote == 0 && pair == "//") break;
      code += line[i];
      if (quote != 0 && line[i] == '\\') {
        ++i;
      } else if (quote == 0 ? line[i] == '"' || line[i] == '\'' : line[i] == quote) {
        quote = quote == 0 ? line[i] : '\0';
      }
    }
  }
  return code;
}

struct Directive {
  static Directive Of(absl::string_view code) {
    code = absl::StripAsciiWhitespace(code);
    if (code.empty() || code[0] != '#') return {};
    code = absl::StripAsciiWhitespace(code.substr(1));
    const size_t end = std::ranges::find_if_not(code, absl::ascii_isalpha) - code.begin();
    return {Cat(code.substr(0, end)), Cat(absl::StripAsciiWhitespace(code.substr(end)))};
  }

  std::string name;  // Empty if the line is no directive.
  std::string rest;
};

class Expander {
 public:
  explicit Expander(const IncludeSearch& search) : search_(search) {}

  absl::Status Add(const std::filesystem::path& file) {
    std::error_code ignored;
    const std::filesystem::path real = std::filesystem::weakly_canonical(file, ignored);
    // A header that leads back to itself has a guard, or no compiler could read it.
    if (std::ranges::count(open_, real) != 0) return absl::OkStatus();
    FARCALL_ASSIGN_OR_RETURN(const Mapping mapped, Mapping::OfFile(file));
    std::string text(mapped.view().substr(mapped.view().starts_with("\xEF\xBB\xBF") ? 3 : 0));
    if (text.find('\0') != text.npos || (text.empty() && open_.empty())) {
      return Failure(ErrorKind::kBadModule, file.string(),
                     text.empty() ? " is empty" : " is not UTF-8 text");
    }
    const size_t number = std::ranges::find(files_, real) - files_.begin();
    if (number == files_.size()) files_.push_back(real);
    open_.push_back(real);
    FARCALL_RETURN_IF_ERROR(AddLines(file, number, text));
    open_.pop_back();
    return absl::OkStatus();
  }

  ExpandedSource Finish(const std::filesystem::path& source) && {
    std::error_code ignored;
    std::erase(files_, std::filesystem::weakly_canonical(source, ignored));
    return {std::move(text_), std::move(files_)};
  }

 private:
  absl::Status AddLines(const std::filesystem::path& file, size_t number, const std::string& text) {
    // A whole path would make each checkout's copy another file to the server's cache.
    const std::string name = absl::Utf8SafeCEscape(file.filename().string());
    const auto mark = [&](size_t line) { text_ += Cat("#line ", line, " \"", name, "\"\n"); };
    mark(1);
    bool in_comment = false;
    bool is_continued = false;
    bool is_shifted = false;  // The compiler has not counted lines as this file has them.
    bool is_guarded = false;
    size_t line_number = 0;
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      ++line_number;
      const bool began_in_comment = in_comment;
      const std::string code = CodeOfLine(line, in_comment);
      const Directive directive = is_continued ? Directive() : Directive::Of(code);
      is_continued = absl::EndsWith(absl::StripTrailingAsciiWhitespace(line), "\\");
      const auto header = directive.name == "include" ? Find(directive.rest, file) : std::nullopt;
      const bool is_once = directive.name == "pragma" && directive.rest == "once" && !is_guarded;
      if (!header && !is_once) {
        text_ += Cat(line, "\n");
        // The compiler ignores a #line in a block that it skips.
        const bool ends_block = directive.name == "endif" || directive.name.starts_with("el");
        if (is_shifted && ends_block && !in_comment && !is_continued) mark(line_number + 1);
        continue;
      }
      if (began_in_comment) text_ += "*/\n";
      if (header) {
        FARCALL_RETURN_IF_ERROR(Add(*header));
      } else {
        text_ += Cat("#ifndef FARCALL_ONCE_", number, "\n#define FARCALL_ONCE_", number, "\n");
        is_guarded = true;
      }
      if (text_.size() > kMostExpandedBytes) {
        return Failure(ErrorKind::kBadModule, file.string(), " takes more than ",
                       kMostExpandedBytes >> 20, " MiB with its headers in place");
      }
      is_shifted = true;
      mark(line_number + 1);
      if (in_comment) text_ += "/* ";
    }
    if (is_guarded) text_ += "#endif\n";
    return absl::OkStatus();
  }

  std::optional<std::filesystem::path> Find(std::string written,
                                            const std::filesystem::path& includer) const {
    if (search_.macros.contains(written)) written = search_.macros.at(written);
    const bool is_quoted = written.starts_with('"');
    const size_t end = written.find(is_quoted ? '"' : '>', 1);
    if (end == written.npos || (!is_quoted && !written.starts_with('<'))) return std::nullopt;
    std::vector<std::filesystem::path> folders = search_.folders;
    // Drivers are given no file's name, and so look in the working directory too.
    if (is_quoted) folders.insert(folders.begin(), includer.parent_path());
    if (is_quoted) folders.emplace_back(".");
    for (const std::filesystem::path& folder : folders) {
      std::filesystem::path path = folder / written.substr(1, end - 1);
      if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) return path;
    }
    return std::nullopt;
  }

  const IncludeSearch& search_;
  std::string text_;
  std::vector<std::filesystem::path> files_;  // Each that has been read, once.
  std::vector<std::filesystem::path> open_;   // Those that are being read.
};

}  // namespace

absl::StatusOr<ExpandedSource> ExpandIncludes(const std::filesystem::path& source,
                                              const IncludeSearch& search) {
  Expander expander(search);
  for (const std::filesystem::path& file : search.first)
    FARCALL_RETURN_IF_ERROR(expander.Add(file));
  FARCALL_RETURN_IF_ERROR(expander.Add(source));
  return std::move(expander).Finish(source);
}

}  // namespace farcall::compile
