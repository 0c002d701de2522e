// Tensors in files: NumPy's .npy format, versions 1 to 3, and raw little-endian bytes.
// Each function throws a farcall::Error that names the file.
#ifndef FARCALL_CLIENT_CLI_NPY_H_
#define FARCALL_CLIENT_CLI_NPY_H_

#include <filesystem>
#include <optional>

#include "farcall/module.h"

namespace farcall::cli {

// Both give a row-major tensor that must not be written to. It maps the file if the data there can
// be used as it is, and is else a copy. ReadNpy gives back the number or dtype that WriteNpy took.
RetValue ReadNpy(const std::filesystem::path& path);
// The array as NumPy sees it.
Tensor ReadNpyArray(const std::filesystem::path& path);
Tensor ReadRaw(const std::filesystem::path& path, const Shape& shape, DLDataType dtype);

// False for bfloat16 and the float8 types, which WriteNpy widens to float32 without loss.
bool NumpyHas(DLDataType dtype);

// The tensor of `dtype` that WriteNpy would save as `stored`, if there is one.
std::optional<Tensor> FromNumpyForm(const Tensor& stored, DLDataType dtype);
// The one real number in a local tensor of rank 0.
std::optional<RetValue> NumberIn(const Tensor& tensor);

// Both take a number or a contiguous local tensor, and replace the file whole or not at all. In a
// .npy file, a vector's lanes become a last axis.
void WriteNpy(const std::filesystem::path& path, ArgValue value);
void WriteRaw(const std::filesystem::path& path, ArgValue value);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_NPY_H_
