// Gives a function's floating-point results the precision that its signature declares.
#ifndef FARCALL_COMMON_TYPES_PRECISION_H_
#define FARCALL_COMMON_TYPES_PRECISION_H_

#include "common/types/signature.h"
#include "farcall/function.h"

namespace farcall::types {

// Every floating-point number travels as a double, so a value alone cannot say how exact it is.
// This returns `returned`, the outcome of a call with `bindings`, with each number that was
// declared narrower than f64 turned into a tensor of rank 0 of that dtype. A comparison then uses
// the tolerance of that dtype. Whatever does not fit the signature is left as it is.
RetValue WithDeclaredPrecision(const Signature& signature, const Bindings& bindings,
                               ArgValue returned);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_PRECISION_H_
