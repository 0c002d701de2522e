// Dimension expressions: integer arithmetic over named sizes, such as n-k+1.
#ifndef FARCALL_COMMON_TYPES_EXPR_H_
#define FARCALL_COMMON_TYPES_EXPR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/value/status.h"
#include "farcall/dtype.h"

namespace farcall::types {

// Passes recurse, and protobuf reads only 100 levels of messages.
inline constexpr int kMaxExprDepth = 32;

// Where something was written, as offsets in bytes.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

enum class ExprKind { kConstant, kVariable, kAdd, kSub, kMul, kFloorDiv, kFloorMod, kMin, kMax };

struct ExprNode;

// Nodes never change, so any thread may share them.
using Expr = std::shared_ptr<const ExprNode>;

struct ExprNode {
  // "farcall.dim.Sub"
  std::string_view type_key() const;
  static constexpr DLDataType dtype() { return DataTypeOf<int64_t>(); }

  ExprKind kind;
  int64_t value = 0;  // Of a constant.
  std::string name;   // Of a variable.
  Expr a;             // The operands of every other kind.
  Expr b;
  Span span;
  int depth = 1;
};

using Dimensions = std::map<std::string, int64_t>;

Expr Constant(int64_t value, Span span = {});
Expr Variable(std::string name, Span span = {});

// Folds constants, and drops an operand that changes nothing, as in n*1. Fails on overflow, on
// division by zero, and past kMaxExprDepth.
absl::StatusOr<Expr> Binary(ExprKind kind, Expr a, Expr b, Span span = {});

// Division rounds down, and a remainder has the sign of the divisor. Fails on overflow, on division
// by zero, and for a variable with no value.
absl::StatusOr<int64_t> Evaluate(const Expr& expr, const Dimensions& values);

// Puts in the values that are given, and folds.
absl::StatusOr<Expr> Substitute(const Expr& expr, const Dimensions& values);

// Each use of a variable that has no value in `known`, from left to right.
std::vector<const ExprNode*> Unknowns(const Expr& expr, const Dimensions& known = {});

// Whether the value of `expr` settles its unknown: there is one, used once, under +, - and * alone.
bool IsSolvable(const Expr& expr, const Dimensions& known);

// The size that gives a solvable `expr` the value `target`. Empty if there is none.
std::optional<int64_t> Solve(const Expr& expr, int64_t target, const Dimensions& known);

// "n - k + 1", or without `spaced`, "n-k+1".
std::string Print(const Expr& expr, bool spaced = true);

// "n is 3 and k is 5", for the variables of `expressions` that have values.
std::string PrintValues(const std::vector<Expr>& expressions, const Dimensions& values);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_EXPR_H_
