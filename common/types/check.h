// Checking values against types, which binds the variables. A value fits a type if value.h can read
// it as one. Nothing here reads a tensor's data, so a client can check remote tensors too.
#ifndef FARCALL_COMMON_TYPES_CHECK_H_
#define FARCALL_COMMON_TYPES_CHECK_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "common/types/signature.h"
#include "farcall/function.h"

namespace farcall::types {

// Checks the caller's arguments, then the relations. An error reads "argument 1 (w) must be f32[k],
// but is f64[3]", and says where a clashing variable was first bound. Each named integer argument
// is bound as a dimension too.
absl::StatusOr<Bindings> CheckArguments(const Signature& signature, PackedArgs args);

// Whether an `inout T*` parameter that is given `value` has nothing to return: null, a handle, a
// string, or a placeholder for a context.
bool IsNotReturned(const Type& type, ArgValue value);

// For dimensions that were given by name: adds those that `= EXPR` defines, and checks each
// relation whose variables have values.
absl::StatusOr<Bindings> CheckDimensions(const Signature& signature, Bindings bindings);

// An error reads "must be f32[n], but is f32[3]: n is 4", for the caller to put a subject before.
absl::Status CheckValue(const Type& type, ArgValue value, const Bindings& bindings);

// `value`, which fits `type`, as the kind that the type names: 1 becomes 1.0 for f64, and an
// enumerator its number. Empty if it is of that kind already. The items of a list stay as they are.
std::optional<RetValue> Coerce(const Type& type, ArgValue value, const Bindings& bindings);

// Whether `value` stands for a pointer that is in another process.
bool IsRemotePointer(ArgValue value);

// The least and greatest value of an integer dtype, of those that an int64_t can hold.
std::pair<int64_t, int64_t> RangeOf(DLDataType integer);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_CHECK_H_
