// Whether a signature fits a prototype, and which signature would.
#ifndef FARCALL_CLIENT_PROTOTYPES_FIT_H_
#define FARCALL_CLIENT_PROTOTYPES_FIT_H_

#include <string>

#include "common/types/signature.h"
#include "farcall/v1/prototype.pb.h"

namespace farcall::prototypes {

// "void saxpy(float a, const float* x, float* y, int n)"
std::string PrototypeText(const std::string& name, const v1::Prototype& prototype);

// The signature that says no more than the prototype does. The caller passes every parameter, and
// gets back what lies behind each pointer that is not const.
std::string SignatureFor(const v1::Prototype& prototype);

// Gives the prototype to call with, which has the signature's types where C names none, as after
// `...`. An error says what differs, and ends with a signature that would fit.
absl::StatusOr<v1::Prototype> Fit(const std::string& name, const types::Signature& signature,
                                  v1::Prototype prototype);

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_FIT_H_
