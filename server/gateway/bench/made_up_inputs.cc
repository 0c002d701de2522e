#include "server/gateway/bench/made_up_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "common/stats/policy.h"
#include "common/value/elements.h"
#include "server/gateway/state/worker_object.h"

namespace farcall::server {
namespace {

size_t DigestOfContents(const Tensor& tensor) {
  return std::hash<std::string_view>()(
      std::string_view(BytesOf(tensor).data(), tensor.byte_size()));
}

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

// The multiple of the greatest power of two that has one within `bounds`.
double RoundestWithin(types::Bounds bounds) {
  if (bounds.low <= 0 && bounds.high >= 0) return 0;
  double step = std::ldexp(1, std::ilogb(std::max(-bounds.low, bounds.high)));
  while (std::ceil(bounds.low / step) * step > bounds.high) step /= 2;
  return std::ceil(bounds.low / step) * step;
}

}  // namespace

void MarkRandom(const Tensor& tensor, const Tensor& contents) {
  if (tensor.size() < 2 || tensor.size() > stats::kMostLearnableElements) return;
  WorkerObject::Of(tensor)->random_digest = DigestOfContents(contents);
}

bool MayBeShuffled(const Tensor& tensor, const Tensor& contents) {
  const std::optional<size_t>& digest = WorkerObject::Of(tensor)->random_digest;
  return digest && *digest == DigestOfContents(contents);
}

bool HaveSameElements(const Tensor& a, const Tensor& b) {
  const auto digest = [](const Tensor& tensor) {
    const std::string_view bytes(BytesOf(tensor).data(), tensor.byte_size());
    const size_t size = bytes.size() / tensor.size();
    size_t sum = 0;
    for (size_t at = 0; at < bytes.size(); at += size) {
      sum += std::hash<std::string_view>()(bytes.substr(at, size));
    }
    return sum;
  };
  return digest(a) == digest(b);
}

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

void FillStretch(const Tensor& to, const Tensor& from, Stretch stretch,
                 std::optional<types::Bounds> bounds) {
  const DLDataType scalar = ScalarType(from.dtype());
  char blank[sizeof(double)] = {};
  WriteScalar(scalar, blank, 0, RoundestWithin(bounds.value_or(types::Bounds())));
  FillRepeated(to, {blank, size_t{scalar.bits} / 8});

  const Shape shape = from.shape();
  const auto longest = std::max_element(shape.begin(), shape.end());
  const size_t blocks = std::accumulate(shape.begin(), longest, size_t{1}, std::multiplies<>());
  const size_t block_bytes = from.byte_size() / blocks;
  const size_t step_bytes = block_bytes / *longest;
  const size_t begin = *longest * stretch.index / stretch.count * step_bytes;
  const size_t end = *longest * (stretch.index + 1) / stretch.count * step_bytes;
  const char* source = BytesOf(from).data();
  char* target = BytesOf(to).data();
  for (size_t at = begin; at < blocks * block_bytes; at += block_bytes) {
    std::memcpy(target + at, source + at, end - begin);
  }
}

}  // namespace farcall::server
