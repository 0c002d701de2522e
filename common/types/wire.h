// Signatures as the messages of type.proto. Spans do not travel.
#ifndef FARCALL_COMMON_TYPES_WIRE_H_
#define FARCALL_COMMON_TYPES_WIRE_H_

#include "common/types/signature.h"

namespace farcall::v1 {
class Signature;
}  // namespace farcall::v1

namespace farcall::types {

void Encode(const Signature& signature, v1::Signature* message);

// Refuses what Signature::Parse would refuse.
absl::StatusOr<Signature> Decode(const v1::Signature& message);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_WIRE_H_
