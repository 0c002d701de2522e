// Splits a signature into tokens, and makes errors that point at one.
#ifndef FARCALL_COMMON_TYPES_SCANNER_H_
#define FARCALL_COMMON_TYPES_SCANNER_H_

#include <string_view>

#include "common/types/expr.h"

namespace farcall::types {

// "column 9: `problem`", then the line of `text` with a caret under the start of `span`.
absl::Status ErrorAt(std::string_view text, Span span, std::string_view problem);

struct Token {
  // kOther is one byte that starts no token.
  enum class Kind { kEnd, kName, kInteger, kFloat, kSymbol, kOther };

  Kind kind;
  std::string_view text;
  Span span;
};

// A cursor, cheap to copy, that borrows the text. It skips spaces and comments.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  const Token& Peek() const { return next_; }
  Token PeekSecond() const { return Scan(next_.span.end); }
  Token Take();
  // Takes the next token if it is `wanted`.
  bool TakeIf(std::string_view wanted);
  absl::Status Expect(std::string_view wanted);

  // From the start of `first` to the end of the last token taken.
  Span Since(const Token& first) const { return {first.span.begin, taken_}; }

  // "expected `wanted`, but found ...", at the next token.
  absl::Status Expected(std::string_view wanted) const;

  template <typename... Pieces>
  absl::Status Error(Span span, const Pieces&... pieces) const {
    return ErrorAt(text_, span, Cat(pieces...));
  }

 private:
  Token Scan(size_t from) const;

  std::string_view text_;
  Token next_;
  size_t taken_ = 0;
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_SCANNER_H_
