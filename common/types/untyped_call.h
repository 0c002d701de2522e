// How a function that has no types of its own, such as Python's, does the job of a signature.
//
//   (a: f32[m,k], b: f32[k,n], out c: f32[m,n], m: i32, k: i32, n: i32)
//
//   def matmul(a, b): return a @ b              It takes the caller's arguments, and returns `c`.
//   def matmul(a, b, c): c[:] = a @ b           It asks for more, and fills `c`.
//
// docs/python-functions.md has the rules. Any thread may call these functions.
#ifndef FARCALL_COMMON_TYPES_UNTYPED_CALL_H_
#define FARCALL_COMMON_TYPES_UNTYPED_CALL_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "farcall/containers.h"
#include "farcall/tensor.h"

namespace farcall::types {

// The signature's parameters that the function gets, in order. `required` names those of its own
// that have no default. A name may be empty.
absl::StatusOr<std::vector<size_t>> ChooseParameters(const Signature& signature,
                                                     std::span<const std::string> required);

// What such a function returned.
struct UntypedResults {
  static absl::StatusOr<UntypedResults> Of(const Signature& signature,
                                           std::span<const size_t> chosen, ArgValue returned);

  RetValue own;
  std::map<size_t, RetValue> outputs;  // For `out` and `inout` parameters, by their index.
};

// Copies a number or a host tensor into the host tensor `to`, by value: NumPy's float64 may fill an
// f32. An error reads "must be f32[3], but is f64[4]", for the caller to put a subject before.
absl::Status StoreByValue(ArgValue value, const Tensor& to);

// The function's own result, with each tensor of the dtype that the signature declares.
absl::StatusOr<RetValue> AsDeclared(const Signature& signature, const Bindings& bindings,
                                    RetValue own);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_UNTYPED_CALL_H_
