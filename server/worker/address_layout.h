// Gives the workers of one round of a comparison the same addresses, and those of the next others.
//
// A branch predictor hashes whole addresses, and at an unlucky one a loop can take a fifth longer.
// If each side drew its own luck, even a function and itself would need thousands of rounds.
#ifndef FARCALL_SERVER_WORKER_ADDRESS_LAYOUT_H_
#define FARCALL_SERVER_WORKER_ADDRESS_LAYOUT_H_

#include <cstdint>

namespace farcall::server {

// Moves all later mappings by an amount that only `layout` decides. See ipc::Launch::layout. Call
// it before the first, and before any thread starts.
void ShiftAddresses(uint64_t layout);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_ADDRESS_LAYOUT_H_
