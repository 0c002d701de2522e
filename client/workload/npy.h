// Tensors in files: NumPy's .npy format, versions 1 to 3, and raw little-endian bytes.
// Each function throws a farcall::Error that names the file. Any thread may call them.
#ifndef FARCALL_CLIENT_WORKLOAD_NPY_H_
#define FARCALL_CLIENT_WORKLOAD_NPY_H_

#include <filesystem>
#include <optional>

#include "farcall/argument.h"

namespace farcall::workload {

// Both give a row-major tensor that must not be written to. It maps the file if the data there can
// be used as it is, and is else a copy. ReadNpyArray gives the array as NumPy sees it.
Tensor ReadNpyArray(const std::filesystem::path& path);
Tensor ReadRaw(const std::filesystem::path& path, const Shape& shape, DLDataType dtype);

// False for bfloat16 and the float8 types, which WriteNpy widens to float32 without loss.
bool NumpyHas(DLDataType dtype);

// The tensor of `dtype` that WriteNpy would save as `stored`, if there is one.
std::optional<Tensor> FromNumpyForm(const Tensor& stored, DLDataType dtype);

// SaveValue, whatever the file's name. In a .npy file, a vector's lanes become a last axis.
void WriteNpy(const std::filesystem::path& path, ArgValue value);
void WriteRaw(const std::filesystem::path& path, ArgValue value);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_NPY_H_
