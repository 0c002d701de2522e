// Tensors in files: NumPy's .npy format, versions 1 to 3, and raw little-endian bytes.
// Failure is thrown as a farcall::Error, which names the file if the function was given its path.
// Any thread may call them.
#ifndef FARCALL_CLIENT_WORKLOAD_NPY_H_
#define FARCALL_CLIENT_WORKLOAD_NPY_H_

#include <filesystem>
#include <optional>

#include "client/workload/zip.h"
#include "farcall/argument.h"

namespace farcall::workload {

// Both give a row-major tensor that must not be written to. It maps the file if the data there can
// be used as it is, and is else a copy. ReadNpyArray gives the array as NumPy sees it.
Tensor ReadNpyArray(const std::filesystem::path& path);
Tensor ReadRaw(const std::filesystem::path& path, const Shape& shape, DLDataType dtype);

// ReadNpy and ReadRaw, for a file's contents.
RetValue ParseNpy(const SharedBytes& file);
Tensor TensorOver(const SharedBytes& data, const Shape& shape, DLDataType dtype);

// The number in a tensor of rank 0, if it is a bool, an integer or a float.
std::optional<RetValue> NumberIn(const Tensor& tensor);
// A local tensor in row-major order, or a number as a tensor of rank 0.
Tensor TensorToSave(ArgValue value);

// What a .npy file holds.
struct NpyContents {
  std::string_view bytes() const;

  std::string header;
  Tensor data;
};
NpyContents FormatNpy(ArgValue value);

// False for bfloat16 and the float8 types, which WriteNpy widens to float32 without loss.
bool NumpyHas(DLDataType dtype);

// The tensor of `dtype` that WriteNpy would save as `stored`, if there is one.
std::optional<Tensor> FromNumpyForm(const Tensor& stored, DLDataType dtype);

// SaveValue, whatever the file's name. In a .npy file, a vector's lanes become a last axis.
void WriteNpy(const std::filesystem::path& path, ArgValue value);
void WriteRaw(const std::filesystem::path& path, ArgValue value);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_NPY_H_
