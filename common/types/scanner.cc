#include "common/types/scanner.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"

namespace farcall::types {
namespace {

// Editors put a byte-order mark first, and text from a web page has no-break spaces.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kSpaces[] = {" ", "\t", "\n", "\r", "\xC2\xA0", kByteOrderMark};
constexpr std::string_view kPairs[] = {"->", "//", "==", "!=", "<=", ">="};
constexpr std::string_view kSymbols = "()[]{}<>,:;|=?+-*/%";
// How much of a line an error shows on each side of the caret.
constexpr size_t kContext = 48;

size_t SpaceAtStart(std::string_view text) {
  if (text.starts_with('#')) return std::min(text.find_first_of("\r\n"), text.size());
  for (const std::string_view space : kSpaces) {
    if (text.starts_with(space)) return space.size();
  }
  return 0;
}

bool IsNamePart(char letter) { return absl::ascii_isalnum(letter) || letter == '_'; }

// Letters are part of a number, so that "2n" is reported whole.
size_t NumberAtStart(std::string_view text) {
  size_t size = 1;
  for (; size < text.size(); ++size) {
    const bool signs_exponent =
        (text[size] == '-' || text[size] == '+') && absl::ascii_tolower(text[size - 1]) == 'e';
    if (!IsNamePart(text[size]) && text[size] != '.' && !signs_exponent) break;
  }
  return size;
}

// One printable ASCII character for each character of UTF-8 text.
std::string Printable(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string printable;
  for (const char byte : text) {
    if ((byte & 0xC0) == 0x80) continue;
    printable += absl::ascii_isprint(byte) ? byte : absl::ascii_isspace(byte) ? ' ' : '?';
  }
  return printable;
}

}  // namespace

absl::Status ErrorAt(std::string_view text, Span span, std::string_view problem) {
  const std::string_view before = text.substr(0, span.begin);
  const std::string_view after = text.substr(before.size());
  const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
  std::string left = Printable(before.substr(before.find_last_of("\r\n") + 1));
  std::string right = Printable(after.substr(0, after.find_first_of("\r\n")));
  const size_t column = left.size() + 1;
  if (left.size() > kContext) left = "..." + left.substr(left.size() - kContext);
  if (right.size() > kContext) right = right.substr(0, kContext) + "...";
  return BadArgument(line == 1 ? "" : Cat("line ", line, ", "), "column ", column, ": ", problem,
                     "\n  ", left, right, "\n  ", std::string(left.size(), ' '), "^");
}

Scanner::Scanner(std::string_view text) : text_(text), next_(Scan(0)) {}

Token Scanner::Take() {
  taken_ = next_.span.end;
  return std::exchange(next_, Scan(taken_));
}

bool Scanner::TakeIf(std::string_view wanted) {
  if (next_.text != wanted) return false;
  Take();
  return true;
}

absl::Status Scanner::Expect(std::string_view wanted) {
  return TakeIf(wanted) ? absl::OkStatus() : Expected(Cat("'", wanted, "'"));
}

absl::Status Scanner::Expected(std::string_view wanted) const {
  std::string found = Cat("'", next_.text.substr(0, kContext), "'");
  if (next_.kind == Token::Kind::kEnd) {
    found = "the end";
  } else if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF") || next_.text[0] == 0) {
    found = "UTF-16 or binary data; save the text as UTF-8";
  } else if (!absl::ascii_isprint(next_.text[0])) {
    found = "a character that is not printable ASCII";
  }
  return Error(next_.span, "expected ", wanted, ", but found ", found);
}

Token Scanner::Scan(size_t from) const {
  size_t begin = from;
  while (const size_t space = SpaceAtStart(text_.substr(begin))) begin += space;
  const std::string_view rest = text_.substr(begin);
  const auto token = [&](Token::Kind kind, size_t size) {
    return Token{kind, rest.substr(0, size), {begin, begin + size}};
  };
  if (rest.empty()) return {Token::Kind::kEnd, rest, {from, from}};
  if (absl::ascii_isdigit(rest[0]) || rest[0] == '.') {
    const size_t size = NumberAtStart(rest);
    const bool whole = rest.substr(0, size).find_first_of(".eE") == std::string_view::npos;
    return token(whole ? Token::Kind::kInteger : Token::Kind::kFloat, size);
  }
  if (IsNamePart(rest[0])) {
    return token(Token::Kind::kName, std::ranges::find_if_not(rest, IsNamePart) - rest.begin());
  }
  for (const std::string_view pair : kPairs) {
    if (rest.starts_with(pair)) return token(Token::Kind::kSymbol, pair.size());
  }
  const bool known = kSymbols.find(rest[0]) != std::string_view::npos;
  return token(known ? Token::Kind::kSymbol : Token::Kind::kOther, 1);
}

}  // namespace farcall::types
