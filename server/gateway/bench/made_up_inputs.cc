#include "server/gateway/bench/made_up_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/value/elements.h"

namespace farcall::server {
namespace {

types::Bounds BoundsOfFiniteElements(const Tensor& tensor) {
  const DLDataType scalar = ScalarType(tensor.dtype());
  const auto count = static_cast<int64_t>(tensor.byte_size() / (scalar.bits / 8));
  const void* data = tensor.data();
  types::Bounds bounds = {HUGE_VAL, -HUGE_VAL};
  for (int64_t i = 0; i < count; ++i) {
    const double number = ReadScalar(scalar, data, i);
    if (!std::isfinite(number)) continue;
    bounds = {std::min(bounds.low, number), std::max(bounds.high, number)};
  }
  return bounds;
}

void PickElements(const Tensor& from, const Tensor& to, std::mt19937_64& random) {
  const std::span<const char> source = BytesOf(from);
  const std::span<char> target = BytesOf(to);
  const size_t size = size_t{from.dtype().bits} / 8 * from.dtype().lanes;
  const size_t count = source.size() / size;
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(&target[i * size], &source[random() % count * size], size);
  }
}

}  // namespace

void FillFresh(const Tensor& fresh, const Tensor& like, std::optional<types::Bounds> bounds,
               std::mt19937_64& random) {
  if (!bounds) {
    bounds = BoundsOfFiniteElements(like);
    const bool is_constant = bounds->low >= bounds->high;
    if (is_constant && IsFloat(ScalarType(like.dtype()))) return FillRandom(fresh, random());
  }
  // It fails for integers that are too large to be doubles.
  if (!types::FillUniform(fresh, *bounds, random()).ok()) PickElements(like, fresh, random);
}

void FillResampled(const Tensor& resampled, const Tensor& like, std::mt19937_64& random) {
  if (!IsFloat(ScalarType(like.dtype()))) return CopyElements(like, resampled);
  PickElements(like, resampled, random);
}

}  // namespace farcall::server
