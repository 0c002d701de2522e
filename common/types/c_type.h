// C's types, as prototype.proto describes them, and how they relate to those of signatures.
#ifndef FARCALL_COMMON_TYPES_C_TYPE_H_
#define FARCALL_COMMON_TYPES_C_TYPE_H_

#include <optional>

#include "common/types/signature.h"
#include "farcall/v1/prototype.pb.h"

namespace farcall::types {

DLDataType DataTypeOfNumber(const v1::CType& number);
v1::CType NumberType(DLDataType dtype);
// The size is by default that of this machine's pointers.
v1::CType PointerTo(v1::CType target, uint64_t size = sizeof(void*));

// The element of an array of any rank, or else `type` itself.
const v1::CType& InnermostElement(const v1::CType& type);

// Whether a pointer to `target` may lead to a tensor's elements. The two must have the same width
// and be of one kind, but C has no types for most small floats, so integers stand in for those.
// Bytes can hold any struct.
bool HoldsElements(const v1::CType& target, DLDataType dtype);

// Whether a function can change its caller's data through a value of this type: it is a pointer to
// what is not const, or holds one to numbers.
bool LeadsToWritable(const v1::CType& type);

// The C type that a signature's type stands for when there is no prototype, if any does.
std::optional<v1::CType> CTypeOf(const Type& type);
absl::StatusOr<v1::Prototype> PrototypeOf(const Signature& signature);

// Whether the type is `out` or `inout` of one value, as in `out sum: f32`. The value then gets a
// place in memory, and the function a pointer to that.
bool IsValueByPointer(const Type& type);

// Whether it is `str`, or an optional one.
bool IsString(const Type& type);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_C_TYPE_H_
