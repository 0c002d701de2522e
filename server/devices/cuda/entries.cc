#include "server/devices/cuda/entries.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace farcall::server::cuda {
namespace {

// Removes the name at the start of `text`, with the white space around it, and gives it.
std::string TakeName(std::string_view& text) {
  const auto is_of_name = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; };
  const auto begin = std::ranges::find_if_not(text, absl::ascii_isspace);
  const auto end = std::find_if_not(begin, text.end(), is_of_name);
  text = {std::find_if_not(end, text.end(), absl::ascii_isspace), text.end()};
  return {begin, end};
}

std::string WithoutComments(std::string_view ptx) {
  std::string text;
  for (size_t at = 0; at < ptx.size();) {
    const std::string_view next = ptx.substr(at, 2);
    const std::string_view end = next == "//"     ? "\n"
                                 : next == "/*"   ? "*/"
                                 : next[0] == '"' ? "\""
                                                  : "";
    text += end.empty() ? next[0] : ' ';
    at = end.empty() ? at + 1 : std::min(ptx.find(end, at + end.size()), ptx.size()) + end.size();
  }
  return text;
}

// From ".param .u32 n", or from ".param .align 8 .b8 p[24]" for a struct or a vector. A 64-bit
// integer may be a pointer, so it gets no type.
KernelParameter ReadParameter(const std::string& text) {
  KernelParameter parameter;
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(". \t\r\n]"))) {
    size_t number = 0;
    if (const size_t open = word.find('['); open != word.npos) {
      parameter.size *= absl::SimpleAtoi(word.substr(open + 1), &number) ? number : 0;
      parameter.type.clear();
    } else if (parameter.size == 0 && word.find_first_of("bfsu") == 0 &&
               absl::SimpleAtoi(word.substr(1), &number)) {
      parameter.size = number / 8;
      if (word == "f32" || word == "f64") parameter.type = word == "f32" ? "float" : "double";
      if (word == "u32" || word == "s32") parameter.type = "int";
    }
  }
  if (!parameter.type.empty()) parameter.kind = KernelParameter::Kind::kValue;
  return parameter;
}

}  // namespace

Entries ReadEntries(std::string_view code) {
  // In a cubin, each kernel has a section of constants for its parameters.
  const bool is_cubin = code.starts_with("\177ELF");
  const std::string_view mark = is_cubin ? ".nv.constant0." : ".entry";
  const std::string ptx = is_cubin ? "" : WithoutComments(code);
  Entries entries;
  for (std::string_view rest = is_cubin ? code : ptx; rest.find(mark) != rest.npos;) {
    rest.remove_prefix(rest.find(mark) + mark.size());
    auto& parameters = entries[TakeName(rest)];
    if (is_cubin || !rest.starts_with('(')) continue;
    const std::string list(rest.substr(1, rest.find(')') - 1));
    rest.remove_prefix(list.size());
    parameters.emplace();
    for (const absl::string_view text : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      parameters->push_back(ReadParameter(Cat(text)));
    }
  }
  return entries;
}

}  // namespace farcall::server::cuda
