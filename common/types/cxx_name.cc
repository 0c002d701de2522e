#include "common/types/cxx_name.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace farcall::types {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The last of `wanted` that is outside all brackets, or that opens the last pair.
size_t FindLastOutside(std::string_view text, std::string_view wanted) {
  int depth = 0;
  for (size_t i = text.size(); i-- > 0;) {
    if (text[i] == ')' || text[i] == '>') ++depth;
    if (text[i] == '(' || text[i] == '<') --depth;
    if (depth == 0 && wanted.find(text[i]) != kNowhere) return i;
  }
  return kNowhere;
}

std::string WithoutSpaces(std::string text) {
  std::erase_if(text, absl::ascii_isspace);
  return text == "void" ? "" : text;
}

std::string WithoutConst(const std::string& text) {
  return WithoutSpaces(absl::StrReplaceAll(text, {{"const", ""}}));
}

bool IsOperator(std::string_view text) {
  constexpr std::string_view kWord = "operator";
  const auto is_letter = [&](size_t at) {
    return at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == '_');
  };
  for (size_t at = text.find(kWord); at != kNowhere; at = text.find(kWord, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + kWord.size())) return true;
  }
  return false;
}

// 0 if the parameters differ, 1 if only in `const`, and else 2.
int MatchParameters(const std::string& wanted, const NamedFunction& function) {
  std::vector<std::string> spellings;
  if (function.written.parameters) spellings.push_back(*function.written.parameters);
  if (function.prototype) {
    const auto add_type = [](std::string* out, const v1::Prototype::Parameter& parameter) {
      *out += parameter.type().spelling();
    };
    spellings.push_back(absl::StrJoin(function.prototype->parameters(), ",", add_type));
  }
  if (std::ranges::count(spellings, WithoutSpaces(wanted), WithoutSpaces) != 0) return 2;
  return std::ranges::count(spellings, WithoutConst(wanted), WithoutConst) != 0 ? 1 : 0;
}

}  // namespace

WrittenName WrittenName::Parse(std::string_view text) {
  WrittenName parsed;
  const size_t close = text.rfind(')');
  if (close != kNowhere && text.find_first_of(">:", close) == kNowhere) {
    const size_t open = FindLastOutside(text.substr(0, close + 1), "(");
    if (open != kNowhere) parsed.parameters = text.substr(open + 1, close - open - 1);
    text = text.substr(0, open);
  }
  while (text.ends_with(' ')) text.remove_suffix(1);
  text.remove_prefix(FindLastOutside(text, " ") + 1);
  parsed.name = text.substr(text.starts_with("::") ? 2 : 0);
  return parsed;
}

std::optional<WrittenName> WrittenName::OfSymbol(std::string_view symbol) {
  // A dot marks a compiler's clone or part, which has a calling convention of its own.
  if (symbol.empty() || symbol.find('.') != kNowhere) return std::nullopt;
  if (!symbol.starts_with("_Z")) return WrittenName{std::string(symbol)};
  if (symbol.starts_with("_ZT") || symbol.starts_with("_ZG") || symbol.starts_with("_ZZ"))
    return std::nullopt;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(std::string(symbol).c_str(), nullptr, nullptr, nullptr), std::free);
  if (demangled == nullptr) return std::nullopt;
  const std::string text =
      absl::StrReplaceAll(demangled.get(), {{"(anonymous namespace)::", ""}, {"[abi:cxx11]", ""}});
  WrittenName written = Parse(text);
  const bool is_special = text.find_first_of("{~") != kNowhere ||
                          written.name.find('(') != kNowhere || IsOperator(text);
  return is_special || !written.parameters ? std::nullopt : std::optional(std::move(written));
}

std::string WrittenName::Identifier() const {
  std::string_view last = name;
  last.remove_prefix(FindLastOutside(last, ":") + 1);
  return std::string(last.substr(0, last.find('<')));
}

NameMatch MatchName(const WrittenName& wanted, const WrittenName& name) {
  const std::string short_name = WithoutSpaces(wanted.name);
  std::string whole = WithoutSpaces(name.name);
  // A template's name alone stands for each of its instances.
  if (whole.ends_with('>') && !short_name.ends_with('>')) {
    whole.resize(std::min(FindLastOutside(whole, "<"), whole.size()));
  }
  if (whole == short_name) return NameMatch::kWhole;
  const bool is_users = !whole.starts_with("std::") && !whole.starts_with("__");
  return is_users && whole.ends_with("::" + short_name) ? NameMatch::kWithoutNamespace
                                                        : NameMatch::kNone;
}

void KeepMatching(const WrittenName& wanted, std::vector<NamedFunction>& functions) {
  const auto keep_best = [&functions](auto score) {
    int best = 1;
    for (const NamedFunction& function : functions) best = std::max(best, score(function));
    std::erase_if(functions, [&](const NamedFunction& function) { return score(function) < best; });
  };
  keep_best([&](const NamedFunction& function) {
    return static_cast<int>(MatchName(wanted, function.written));
  });
  if (!wanted.parameters) return;
  keep_best([&parameters = *wanted.parameters](const NamedFunction& function) {
    return MatchParameters(parameters, function);
  });
}

}  // namespace farcall::types
