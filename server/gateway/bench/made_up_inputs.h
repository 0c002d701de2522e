// Makes the inputs on which a benchmark checks a function, beside those that the caller gave.
// All tensors here are contiguous and on the host. Any thread may call these functions.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_MADE_UP_INPUTS_H_
#define FARCALL_SERVER_GATEWAY_BENCH_MADE_UP_INPUTS_H_

#include <optional>
#include <random>

#include "common/types/range.h"

namespace farcall::server {

// Where to draw floats from when those in the range of the caller's give no numbers to compare.
// The first three suit logarithms and roots, long products, and functions that need 1 or more. The
// others cross thresholds. A function may not be meant for them, so they are the last resort.
inline constexpr types::Bounds kFallbackRanges[] = {
    {0.01, 1}, {0.5, 1.5}, {1, 2}, {-10, 10}, {10, 100}, {-1e3, 1e3}, {-1e-3, 1e-3}, {-1e6, 1e6}};
inline constexpr int kModestRanges = 3;

// One of `count` equal parts of a tensor's longest axis.
struct Stretch {
  int64_t index = 0;
  int64_t count = 1;
};

// Notes that the server has filled `tensor` with random numbers. `contents` is `tensor` itself, or
// a copy of it on the host.
void MarkRandom(const Tensor& tensor, const Tensor& contents);
// Whether it still holds them, so that any order of its elements is as likely an input as this one.
// It is false for a tensor that is too large for a branch predictor to learn.
bool MayBeShuffled(const Tensor& tensor, const Tensor& contents);
// Whether two host tensors of one layout, with elements, differ at most in the order of those.
bool HaveSameElements(const Tensor& a, const Tensor& b);

// Fills `fresh` with random numbers within `bounds`. Without bounds, they lie between the least and
// the greatest element of `like`, so that indices stay valid and what was positive still is.
void FillFresh(const Tensor& fresh, const Tensor& like, std::optional<types::Bounds> bounds,
               std::mt19937_64& random);

// Fills `resampled` with elements of `like`, picked at random, so that both have the same
// distribution. Integers may be indices or offsets, so they are copied as they are.
void FillResampled(const Tensor& resampled, const Tensor& like, std::mt19937_64& random);

// Copies one stretch of `from`, which holds floats, and blanks the rest of `to`. A blank is the
// roundest number within `bounds`, which is 0 if they allow it, so that sums of blanks are exact.
void FillStretch(const Tensor& to, const Tensor& from, Stretch stretch,
                 std::optional<types::Bounds> bounds);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_MADE_UP_INPUTS_H_
