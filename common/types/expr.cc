#include "common/types/expr.h"

#include <algorithm>
#include <set>
#include <utility>

namespace farcall::types {
namespace {

// How tightly an operator binds. An atom never needs parentheses.
enum Precedence { kSum, kProduct, kAtom };

struct Spelling {
  std::string_view type_key;
  std::string_view symbol;
  Precedence precedence;
};

// In the order of ExprKind.
constexpr Spelling kSpellings[] = {
    {"farcall.dim.Constant", "", kAtom},     {"farcall.dim.Variable", "", kAtom},
    {"farcall.dim.Add", "+", kSum},          {"farcall.dim.Sub", "-", kSum},
    {"farcall.dim.Mul", "*", kProduct},      {"farcall.dim.FloorDiv", "/", kProduct},
    {"farcall.dim.FloorMod", "%", kProduct}, {"farcall.dim.Min", "min", kAtom},
    {"farcall.dim.Max", "max", kAtom},
};

const Spelling& SpellingOf(ExprKind kind) { return kSpellings[static_cast<int>(kind)]; }

bool Divides(ExprKind kind) { return kind == ExprKind::kFloorDiv || kind == ExprKind::kFloorMod; }

bool Is(const Expr& expr, int64_t value) {
  return expr->kind == ExprKind::kConstant && expr->value == value;
}

absl::StatusOr<int64_t> Apply(ExprKind kind, int64_t a, int64_t b) {
  if (Divides(kind) && b == 0) return BadArgument("division by zero");
  // C++ rounds toward zero. -1 is kept from % and /, which trap on the least integer.
  const int64_t remainder = Divides(kind) && b != -1 ? a % b : 0;
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  int64_t result = 0;
  bool overflows = false;
  switch (kind) {
    case ExprKind::kAdd:
      overflows = __builtin_add_overflow(a, b, &result);
      break;
    case ExprKind::kSub:
      overflows = __builtin_sub_overflow(a, b, &result);
      break;
    case ExprKind::kMul:
      overflows = __builtin_mul_overflow(a, b, &result);
      break;
    case ExprKind::kFloorDiv:
      if (b != -1) return a / b - (rounded_up ? 1 : 0);
      overflows = __builtin_mul_overflow(a, b, &result);
      break;
    case ExprKind::kFloorMod:
      return remainder + (rounded_up ? b : 0);
    case ExprKind::kMin:
      return std::min(a, b);
    case ExprKind::kMax:
      return std::max(a, b);
    case ExprKind::kConstant:
    case ExprKind::kVariable:
      return Failure(ErrorKind::kInternal, SpellingOf(kind).type_key, " has no operands");
  }
  if (overflows) return BadArgument(a, " ", SpellingOf(kind).symbol, " ", b, " overflows 64 bits");
  return result;
}

void AddUnknowns(const Expr& expr, const Dimensions& known, std::vector<const ExprNode*>& found) {
  if (expr->kind == ExprKind::kVariable && !known.contains(expr->name)) found.push_back(expr.get());
  if (expr->a == nullptr) return;
  AddUnknowns(expr->a, known, found);
  AddUnknowns(expr->b, known, found);
}

}  // namespace

std::string_view ExprNode::type_key() const { return SpellingOf(kind).type_key; }

Expr Constant(int64_t value, Span span) {
  return std::make_shared<ExprNode>(
      ExprNode{.kind = ExprKind::kConstant, .value = value, .span = span});
}

Expr Variable(std::string name, Span span) {
  return std::make_shared<ExprNode>(
      ExprNode{.kind = ExprKind::kVariable, .name = std::move(name), .span = span});
}

absl::StatusOr<Expr> Binary(ExprKind kind, Expr a, Expr b, Span span) {
  if (a->kind == ExprKind::kConstant && b->kind == ExprKind::kConstant) {
    FARCALL_ASSIGN_OR_RETURN(const int64_t value, Apply(kind, a->value, b->value));
    return Constant(value, span);
  }
  if (Divides(kind) && Is(b, 0)) return BadArgument("division by zero");
  if ((kind == ExprKind::kAdd || kind == ExprKind::kSub) && Is(b, 0)) return a;
  if ((kind == ExprKind::kMul || kind == ExprKind::kFloorDiv) && Is(b, 1)) return a;
  if ((kind == ExprKind::kAdd && Is(a, 0)) || (kind == ExprKind::kMul && Is(a, 1))) return b;
  const int depth = 1 + std::max(a->depth, b->depth);
  if (depth > kMaxExprDepth) {
    return BadArgument("an expression may nest at most ", kMaxExprDepth, " deep");
  }
  return std::make_shared<const ExprNode>(
      ExprNode{.kind = kind, .a = std::move(a), .b = std::move(b), .span = span, .depth = depth});
}

absl::StatusOr<int64_t> Evaluate(const Expr& expr, const Dimensions& values) {
  if (expr->kind == ExprKind::kConstant) return expr->value;
  if (expr->kind == ExprKind::kVariable) {
    const auto found = values.find(expr->name);
    if (found == values.end()) return BadArgument("the dimension ", expr->name, " has no value");
    return found->second;
  }
  FARCALL_ASSIGN_OR_RETURN(const int64_t a, Evaluate(expr->a, values));
  FARCALL_ASSIGN_OR_RETURN(const int64_t b, Evaluate(expr->b, values));
  absl::StatusOr<int64_t> result = Apply(expr->kind, a, b);
  if (!result.ok()) return WithContext(result.status(), Print(expr));
  return result;
}

absl::StatusOr<Expr> Substitute(const Expr& expr, const Dimensions& values) {
  if (expr->kind == ExprKind::kVariable && values.contains(expr->name)) {
    return Constant(values.at(expr->name), expr->span);
  }
  if (expr->a == nullptr) return expr;
  FARCALL_ASSIGN_OR_RETURN(Expr a, Substitute(expr->a, values));
  FARCALL_ASSIGN_OR_RETURN(Expr b, Substitute(expr->b, values));
  absl::StatusOr<Expr> result = Binary(expr->kind, std::move(a), std::move(b), expr->span);
  if (!result.ok()) return WithContext(result.status(), Print(expr));
  return result;
}

std::vector<const ExprNode*> Unknowns(const Expr& expr, const Dimensions& known) {
  std::vector<const ExprNode*> found;
  AddUnknowns(expr, known, found);
  return found;
}

bool IsSolvable(const Expr& expr, const Dimensions& known) {
  if (Unknowns(expr, known).size() != 1) return false;
  if (expr->kind == ExprKind::kVariable) return true;
  const bool invertible =
      expr->kind == ExprKind::kAdd || expr->kind == ExprKind::kSub || expr->kind == ExprKind::kMul;
  return invertible && (IsSolvable(expr->a, known) || IsSolvable(expr->b, known));
}

std::optional<int64_t> Solve(const Expr& expr, int64_t target, const Dimensions& known) {
  if (expr->kind == ExprKind::kVariable) return target < 0 ? std::nullopt : std::optional(target);
  const bool on_left = Unknowns(expr->b, known).empty();
  const absl::StatusOr<int64_t> other = Evaluate(on_left ? expr->b : expr->a, known);
  if (!other.ok()) return std::nullopt;
  absl::StatusOr<int64_t> wanted = 0;  // Stays only for a product of zero, which any size fits.
  if (expr->kind == ExprKind::kAdd) {
    wanted = Apply(ExprKind::kSub, target, *other);
  } else if (expr->kind == ExprKind::kSub) {
    wanted = Apply(on_left ? ExprKind::kAdd : ExprKind::kSub, *other, target);
  } else if (target != 0) {
    if (Apply(ExprKind::kFloorMod, target, *other).value_or(1) != 0) return std::nullopt;
    wanted = Apply(ExprKind::kFloorDiv, target, *other);
  }
  return wanted.ok() ? Solve(on_left ? expr->a : expr->b, *wanted, known) : std::nullopt;
}

std::string Print(const Expr& expr, bool spaced) {
  if (expr->kind == ExprKind::kConstant) return Cat(expr->value);
  if (expr->kind == ExprKind::kVariable) return expr->name;
  const Spelling& spelling = SpellingOf(expr->kind);
  const char* space = spaced ? " " : "";
  std::string a = Print(expr->a, spaced);
  std::string b = Print(expr->b, spaced);
  if (spelling.precedence == kAtom) return Cat(spelling.symbol, "(", a, ",", space, b, ")");
  if (SpellingOf(expr->a->kind).precedence < spelling.precedence) a = Cat("(", a, ")");
  if (SpellingOf(expr->b->kind).precedence <= spelling.precedence) b = Cat("(", b, ")");
  return Cat(a, space, spelling.symbol, space, b);
}

std::string PrintValues(const std::vector<Expr>& expressions, const Dimensions& values) {
  std::string text;
  std::set<std::string> seen;
  for (const Expr& expr : expressions) {
    for (const ExprNode* variable : Unknowns(expr)) {
      if (!values.contains(variable->name) || !seen.insert(variable->name).second) continue;
      text += Cat(text.empty() ? "" : " and ", variable->name, " is ", values.at(variable->name));
    }
  }
  return text;
}

}  // namespace farcall::types
