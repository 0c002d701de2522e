// Tells whether a stored result was of the same arguments.
#ifndef FARCALL_CLIENT_WORKLOAD_FINGERPRINT_H_
#define FARCALL_CLIENT_WORKLOAD_FINGERPRINT_H_

#include <string>
#include <vector>

#include "farcall/argument.h"

namespace farcall::workload {

// A short text that changes with any element of the arguments. `seed` is that of random tensors.
std::string Fingerprint(const std::vector<Argument>& arguments, uint64_t seed);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_FINGERPRINT_H_
