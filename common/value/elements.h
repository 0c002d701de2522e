// The elements of local tensors, whatever their dtype: reading, writing, filling and copying.
#ifndef FARCALL_COMMON_VALUE_ELEMENTS_H_
#define FARCALL_COMMON_VALUE_ELEMENTS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "farcall/tensor.h"

namespace farcall {

// One real number of a dtype: a lane of a vector, or half of a complex number. The dtype must be a
// known one, as that of every Tensor is.
DLDataType ScalarType(DLDataType dtype);

// Whether a scalar type is one of the floating-point ones.
bool IsFloat(DLDataType scalar);

// Reads or writes the scalar at `index` of `data`. Writing rounds a float to nearest-even, and an
// integer must be in range. A 64-bit integer above 2^53 is not exact as a double.
double ReadScalar(DLDataType scalar, const void* data, int64_t index);
void WriteScalar(DLDataType scalar, void* data, int64_t index, double number);

inline bool IsOnHost(const Tensor& tensor) { return tensor.device().device_type == kDLCPU; }

// The bytes of a contiguous local tensor.
std::span<char> BytesOf(const Tensor& tensor);

// Fills a contiguous tensor with floats in [-1, 1), integers in [0, 100) or bools. The result
// depends on the seed alone, not on the machine.
void FillRandom(const Tensor& tensor, uint64_t seed);

// Repeats `element`, whose size must divide the contiguous tensor's.
void FillRepeated(const Tensor& tensor, std::string_view element);

// Copies between local tensors of one dtype and shape, with any strides.
void CopyElements(const Tensor& from, const Tensor& to);

// `tensor` itself if it is contiguous, and else a copy that is.
Tensor Contiguous(const Tensor& tensor);

// A c128 tensor of rank 0.
Tensor TensorOf(Complex number);

bool SameLayout(const Tensor& a, const Tensor& b);

}  // namespace farcall

#endif  // FARCALL_COMMON_VALUE_ELEMENTS_H_
