// Parses the integer expressions in a signature, such as n-k+1.
#ifndef FARCALL_COMMON_TYPES_EXPR_PARSER_H_
#define FARCALL_COMMON_TYPES_EXPR_PARSER_H_

#include <charconv>
#include <string>

#include "common/types/scanner.h"

namespace farcall::types {

// Reads one expression from a scanner, and leaves what follows it. It borrows the scanner, and
// lives on the stack of the thread that parses.
class ExprParser {
 public:
  explicit ExprParser(Scanner& scanner) : scanner_(scanner) {}

  absl::StatusOr<Expr> Sum(int depth = 0) {
    const Token first = scanner_.Peek();
    absl::StatusOr<Expr> sum = Product(depth);
    while (sum.ok() && (scanner_.Peek().text == "+" || scanner_.Peek().text == "-")) {
      const ExprKind kind = scanner_.Take().text == "+" ? ExprKind::kAdd : ExprKind::kSub;
      sum = Combine(kind, first, *sum, Product(depth));
    }
    return sum;
  }

  // An integer, with its sign.
  absl::StatusOr<int64_t> Integer() {
    const Token first = scanner_.Peek();
    std::string digits = scanner_.TakeIf("-") ? "-" : "";
    if (scanner_.Peek().kind != Token::Kind::kInteger) return scanner_.Expected("an integer");
    digits += scanner_.Peek().text;
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (*end != '\0') return scanner_.Expected("a decimal integer");
    if (error != std::errc()) return scanner_.Error(first.span, "the number overflows 64 bits");
    scanner_.Take();
    return value;
  }

  // Whether there was a division, even one that has been folded away.
  bool divided() const { return divided_; }

 private:
  absl::StatusOr<Expr> Product(int depth) {
    const Token first = scanner_.Peek();
    absl::StatusOr<Expr> product = Atom(depth);
    while (product.ok()) {
      ExprKind kind = ExprKind::kMul;
      if (scanner_.TakeIf("/") || scanner_.TakeIf("//")) {
        kind = ExprKind::kFloorDiv;
        divided_ = true;
      } else if (scanner_.TakeIf("%")) {
        kind = ExprKind::kFloorMod;
      } else if (!scanner_.TakeIf("*")) {
        break;
      }
      product = Combine(kind, first, *product, Atom(depth));
    }
    return product;
  }

  absl::StatusOr<Expr> Atom(int depth) {
    const Token first = scanner_.Peek();
    const Token second = scanner_.PeekSecond();
    if (depth >= kMaxExprDepth) {
      return scanner_.Error(first.span, "an expression may nest at most ", kMaxExprDepth, " deep");
    }
    if ((first.text == "-" ? second : first).kind == Token::Kind::kInteger) {
      FARCALL_ASSIGN_OR_RETURN(const int64_t value, Integer());
      return Constant(value, scanner_.Since(first));
    }
    if (scanner_.TakeIf("-")) return Combine(ExprKind::kSub, first, Constant(0), Atom(depth + 1));
    if (scanner_.TakeIf("(")) return SumBefore(")", depth + 1);
    if (first.kind != Token::Kind::kName) return scanner_.Expected("an integer or a dimension");
    scanner_.Take();
    if (second.text != "(") return Variable(std::string(first.text), first.span);
    if (first.text != "min" && first.text != "max") {
      return scanner_.Error(first.span, "the only functions are min and max");
    }
    scanner_.Take();
    FARCALL_ASSIGN_OR_RETURN(const Expr a, SumBefore(",", depth + 1));
    const ExprKind kind = first.text == "min" ? ExprKind::kMin : ExprKind::kMax;
    return Combine(kind, first, a, SumBefore(")", depth + 1));
  }

  absl::StatusOr<Expr> SumBefore(std::string_view closer, int depth) {
    FARCALL_ASSIGN_OR_RETURN(Expr sum, Sum(depth));
    FARCALL_RETURN_IF_ERROR(scanner_.Expect(closer));
    return sum;
  }

  absl::StatusOr<Expr> Combine(ExprKind kind, const Token& first, const Expr& a,
                               const absl::StatusOr<Expr>& b) {
    if (!b.ok()) return b;
    absl::StatusOr<Expr> made = Binary(kind, a, *b, scanner_.Since(first));
    if (!made.ok()) return scanner_.Error(first.span, made.status().message());
    return made;
  }

  Scanner& scanner_;
  bool divided_ = false;
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_EXPR_PARSER_H_
