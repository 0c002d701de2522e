// Types as text, in the one spelling that the parser reads back.
#ifndef FARCALL_COMMON_TYPES_PRINT_H_
#define FARCALL_COMMON_TYPES_PRINT_H_

#include <string>

#include "common/types/type.h"

namespace farcall::types {

// A type as it is written inside a signature: "f32[n-k+1]", "fn(i64) -> f64".
std::string Print(const Type& type);

// "T: f32|f64"
std::string PrintDeclaration(const TypeVariable& variable);

// A whole signature, after the declarations of the enumerations that it uses. It is ASCII.
std::string PrintSignature(const FunctionType& function);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_PRINT_H_
