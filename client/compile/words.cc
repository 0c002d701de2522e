#include "client/compile/words.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace farcall::compile {

absl::StatusOr<std::vector<std::string>> SplitWords(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && absl::ascii_isspace(c)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapes =
        c == '\\' && i + 1 < text.size() &&
        (quote == 0 ||
         (quote == '"' && std::string_view("\"\\$`").find(text[i + 1]) != std::string_view::npos));
    if (escapes) {
      words.back() += text[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) return BadArgument("a quote is not closed in: ", text);
  return words;
}

std::string JoinWords(const Command& words) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-+=.,/:@%").find(c) != std::string::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    line += !word.empty() && std::ranges::all_of(word, is_plain)
                ? word
                : Cat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
  }
  return line;
}

}  // namespace farcall::compile
