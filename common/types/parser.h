// Reads signatures and dimension expressions. docs/signatures.md has the grammar. An error is
// kBadArgument, points at the column, and is ASCII whatever the text was.
#ifndef FARCALL_COMMON_TYPES_PARSER_H_
#define FARCALL_COMMON_TYPES_PARSER_H_

#include <string_view>

#include "common/types/type.h"

namespace farcall::types {

// Room for a few hundred parameters with comments, and little enough to parse on every look-up.
inline constexpr size_t kMaxSignatureBytes = 16384;

// Gives a FunctionType. It checks the syntax alone; Signature::Parse checks the meaning too.
absl::StatusOr<Type> ParseFunctionType(std::string_view text);

// "2*m*n*k". Evaluate gives its value.
absl::StatusOr<Expr> ParseExpr(std::string_view text);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_PARSER_H_
