// What a call takes and gives, worked out from its signature and the values of its dimensions.
#ifndef FARCALL_COMMON_TYPES_GENERATE_H_
#define FARCALL_COMMON_TYPES_GENERATE_H_

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/types/range.h"
#include "common/types/signature.h"
#include "common/types/substitute.h"

namespace farcall::types {

// How to make one of the caller's arguments.
struct Input {
  // The signature does not say: it is a string, say, or an integer that was given no value.
  struct Open {};
  // A value that will do, if the user has none: 1.0, false, null or the first enumerator.
  struct Default {
    RetValue value;
  };

  std::string name;  // May be empty.
  // A number here is the value of the dimension that has the argument's name.
  std::variant<Open, Default, int64_t, TensorLayout> recipe;
  std::optional<Bounds> bounds;  // Of the elements, if the signature gives the tensor a range.
};

// One of a call's results.
struct Output {
  std::string name;  // Empty for the function's own.
  bool is_tensor = false;
  std::optional<TensorLayout> layout;  // Of a tensor whose dtype and shape are known.
};

// Adds to `given` what follows from it, and the first dtype of each type variable that has none
// (f32 if it has no constraint). Fails if a relation or a constraint does not hold.
absl::StatusOr<Bindings> CompleteBindings(const Signature& signature, Bindings given);

// Fails, and names the dimension, if the size of a tensor has no value.
absl::StatusOr<std::vector<Input>> DescribeInputs(const Signature& signature,
                                                  const Bindings& bindings);

// In the order that they are returned. A tuple that is the only result counts as its fields.
std::vector<Output> DescribeOutputs(const Signature& signature, const Bindings& bindings);

// The names that `Bindings::dimensions` can give a value to, in alphabetical order.
std::vector<std::string> DimensionNames(const Signature& signature);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_GENERATE_H_
