// Makes the inputs on which a benchmark checks a function, beside those that the caller gave.
// All tensors here are contiguous and on the host. Any thread may call these functions.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_MADE_UP_INPUTS_H_
#define FARCALL_SERVER_GATEWAY_BENCH_MADE_UP_INPUTS_H_

#include <optional>
#include <random>

#include "common/types/range.h"

namespace farcall::server {

// Where to draw floats from when those in the range of the caller's give no numbers to compare.
// Between them they suit logarithms and roots, long products, and functions that need 1 or more.
inline constexpr types::Bounds kFallbackRanges[] = {{0.01, 1}, {0.5, 1.5}, {1, 2}};

// Fills `fresh` with random numbers within `bounds`. Without bounds, they lie between the least and
// the greatest element of `like`, so that indices stay valid and what was positive still is.
void FillFresh(const Tensor& fresh, const Tensor& like, std::optional<types::Bounds> bounds,
               std::mt19937_64& random);

// Fills `resampled` with elements of `like`, picked at random, so that both have the same
// distribution. Integers may be indices or offsets, so they are copied as they are.
void FillResampled(const Tensor& resampled, const Tensor& like, std::mt19937_64& random);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_MADE_UP_INPUTS_H_
