// Equality and hashing by structure. Both ignore spans, and treat dimensions, type variables and
// parameters that were consistently renamed alike: (x: f32[n], n: i64) is (a: f32[m], m: i64).
#ifndef FARCALL_COMMON_TYPES_STRUCTURAL_H_
#define FARCALL_COMMON_TYPES_STRUCTURAL_H_

#include <cstdint>

#include "common/types/type.h"

namespace farcall::types {

struct StructuralEqual {
  bool operator()(const Expr& a, const Expr& b) const;
  bool operator()(const Type& a, const Type& b) const;
};

// The same in every run and on every machine.
struct StructuralHash {
  uint64_t operator()(const Expr& expr) const;
  uint64_t operator()(const Type& type) const;
};

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_STRUCTURAL_H_
