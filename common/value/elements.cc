#include "common/value/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "common/value/small_float.h"

namespace farcall {
namespace {

// Calls `use` with a zero of the C++ type that stores `scalar`. A small float is stored as bits.
template <typename Use>
auto WithStorage(DLDataType scalar, Use use) {
  const bool is_signed = scalar.code == kDLInt;
  switch (scalar.bits) {
    case 8:
      return is_signed ? use(int8_t{}) : use(uint8_t{});
    case 16:
      return is_signed ? use(int16_t{}) : use(uint16_t{});
    case 32:
      return IsFloat(scalar) ? use(float{}) : is_signed ? use(int32_t{}) : use(uint32_t{});
    default:
      return IsFloat(scalar) ? use(double{}) : is_signed ? use(int64_t{}) : use(uint64_t{});
  }
}

bool IsSmallFloat(DLDataType scalar) { return IsFloat(scalar) && scalar.bits < 32; }

// Steele, Lea and Flood's SplitMix64. The standard's distributions differ between libraries.
uint64_t NextRandom(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// A multiple of 2^-precision in [-1, 1), so that storing it cannot round it up to 1.
double Uniform(uint64_t bits, int precision) {
  return static_cast<double>(bits >> (63 - precision)) /
             static_cast<double>(uint64_t{1} << precision) -
         1;
}

struct Walk {
  Shape shape;
  Shape from_strides;
  Shape to_strides;
  int64_t element_size;
};

void CopyAxis(const Walk& walk, size_t axis, const char* from, char* to) {
  const int64_t from_step = walk.from_strides[axis] * walk.element_size;
  const int64_t to_step = walk.to_strides[axis] * walk.element_size;
  const bool innermost = axis + 1 == walk.shape.size();
  if (innermost && from_step == walk.element_size && to_step == walk.element_size) {
    std::memcpy(to, from, walk.shape[axis] * walk.element_size);
    return;
  }
  for (int64_t i = 0; i < walk.shape[axis]; ++i) {
    if (innermost) {
      std::memcpy(to + i * to_step, from + i * from_step, walk.element_size);
    } else {
      CopyAxis(walk, axis + 1, from + i * from_step, to + i * to_step);
    }
  }
}

}  // namespace

DLDataType ScalarType(DLDataType dtype) {
  if (dtype.code == kDLComplex) return {kDLFloat, static_cast<uint8_t>(dtype.bits / 2), 1};
  return {dtype.code, dtype.bits, 1};
}

bool IsFloat(DLDataType scalar) {
  return scalar.code != kDLInt && scalar.code != kDLUInt && scalar.code != internal::kBool;
}

double ReadScalar(DLDataType scalar, const void* data, int64_t index) {
  const double stored = WithStorage(scalar, [&](auto value) {
    std::memcpy(&value, static_cast<const char*>(data) + index * sizeof(value), sizeof(value));
    return static_cast<double>(value);
  });
  return IsSmallFloat(scalar) ? SmallFloat::Of(scalar).Decode(static_cast<uint32_t>(stored))
                              : stored;
}

void WriteScalar(DLDataType scalar, void* data, int64_t index, double number) {
  if (IsSmallFloat(scalar)) number = SmallFloat::Of(scalar).Encode(number);
  WithStorage(scalar, [&](auto value) {
    value = static_cast<decltype(value)>(number);
    std::memcpy(static_cast<char*>(data) + index * sizeof(value), &value, sizeof(value));
  });
}

std::span<char> BytesOf(const Tensor& tensor) {
  return {static_cast<char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

void FillRandom(const Tensor& tensor, uint64_t seed) {
  const DLDataType scalar = ScalarType(tensor.dtype());
  const SmallFloat* small = IsSmallFloat(scalar) ? &SmallFloat::Of(scalar) : nullptr;
  const uint64_t bound = scalar.code == internal::kBool ? 2 : 100;
  uint64_t state = NextRandom(seed);
  WithStorage(scalar, [&]<typename T>(T) {
    for (T& element : std::span(static_cast<T*>(tensor.data()), tensor.byte_size() / sizeof(T))) {
      const uint64_t bits = NextRandom(state);
      if constexpr (std::is_floating_point_v<T>) {
        element = static_cast<T>(Uniform(bits, std::numeric_limits<T>::digits));
      } else if (small != nullptr) {
        const double number = Uniform(bits, small->mantissa_bits + 1);
        element = static_cast<T>(small->Encode(small->is_signed ? number : 1 + number / 2));
      } else {
        element = static_cast<T>(bits % bound);
      }
    }
  });
}

void FillRepeated(const Tensor& tensor, std::string_view element) {
  const std::span<char> bytes = BytesOf(tensor);
  if (bytes.empty()) return;
  std::memcpy(bytes.data(), element.data(), element.size());
  for (size_t done = element.size(); done < bytes.size(); done *= 2) {
    std::memcpy(bytes.data() + done, bytes.data(), std::min(done, bytes.size() - done));
  }
}

void CopyElements(const Tensor& from, const Tensor& to) {
  if (from.size() == 0) return;
  if (from.is_contiguous() && to.is_contiguous()) {
    std::memmove(to.data(), from.data(), from.byte_size());
    return;
  }
  const Walk walk = {from.shape(), internal::Strides(from.dl()), internal::Strides(to.dl()),
                     from.dtype().bits / 8 * from.dtype().lanes};
  CopyAxis(walk, 0, static_cast<const char*>(from.data()), static_cast<char*>(to.data()));
}

Tensor Contiguous(const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  Tensor copy = Tensor::Empty(tensor.shape(), tensor.dtype());
  CopyElements(tensor, copy);
  return copy;
}

Tensor TensorOf(Complex number) {
  Tensor tensor = Tensor::Empty({}, {kDLComplex, 128, 1});
  std::memcpy(tensor.data(), &number, sizeof(number));
  return tensor;
}

bool SameLayout(const Tensor& a, const Tensor& b) {
  return internal::Same(a.dtype(), b.dtype()) && a.shape() == b.shape();
}

}  // namespace farcall
