// A raw pointer never leaves its worker. Elsewhere, an object stands for it.
#ifndef FARCALL_COMMON_VALUE_POINTER_H_
#define FARCALL_COMMON_VALUE_POINTER_H_

namespace farcall {

// The type key of that object.
inline constexpr const char* kPointerTypeKey = "farcall.Pointer";

}  // namespace farcall

#endif  // FARCALL_COMMON_VALUE_POINTER_H_
