// Putting the values of one call into a type.
#ifndef FARCALL_COMMON_TYPES_SUBSTITUTE_H_
#define FARCALL_COMMON_TYPES_SUBSTITUTE_H_

#include "common/types/type.h"
#include "farcall/tensor.h"

namespace farcall::types {

// Replaces each variable that has a value, and folds: T[n-k+1] becomes f32[4088]. Fails on
// overflow, on division by zero, and for a size below zero.
absl::StatusOr<Type> Substitute(const Type& type, const Bindings& bindings);

// The value of a parameter that the caller does not pass: what follows its `=`, or else the
// dimension that has its name.
absl::StatusOr<RetValue> FilledValue(const Parameter& parameter, const Bindings& bindings);

// A tensor type with nothing left open.
struct TensorLayout {
  DLDataType dtype;
  Shape shape;
};

// Fails as Substitute does, for a tensor too large to exist, and if anything is left open.
absl::StatusOr<TensorLayout> LayoutOf(const TensorType& type, const Bindings& bindings);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_SUBSTITUTE_H_
