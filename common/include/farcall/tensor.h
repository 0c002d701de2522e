// A reference-counted DLPack tensor, here or on a device.
#ifndef FARCALL_TENSOR_H_
#define FARCALL_TENSOR_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "farcall/function.h"

namespace farcall {

using Shape = std::vector<int64_t>;

namespace internal {

inline constexpr size_t kAlignment = 64;
inline constexpr size_t kMaxRank = 64;  // As in NumPy.

// The size of a compact tensor. Throws kBadArgument for one that cannot exist.
inline uint64_t CheckedByteSize(std::span<const int64_t> shape, DLDataType dtype) {
  const auto refuse = [&](const std::string& why) {
    std::string dimensions;
    for (const int64_t size : shape.first(std::min(shape.size(), kMaxRank))) {
      dimensions += (dimensions.empty() ? "" : ",") + std::to_string(size);
    }
    return Error(ErrorKind::kBadArgument,
                 "the tensor " + ShortName(dtype) + "[" + dimensions + "] " + why);
  };
  if (FindDataType(dtype) == nullptr) throw refuse("has an unknown dtype");
  if (shape.size() > kMaxRank) throw refuse("has more than 64 dimensions");
  int64_t bytes = int64_t{dtype.bits} / 8 * dtype.lanes;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw refuse("has a negative dimension");
    empty |= size == 0;
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) {
      throw refuse("is too large: its size overflows 64 bits");
    }
  }
  return empty ? 0 : bytes;
}

// The step along each axis, in elements.
inline Shape Strides(const DLTensor& tensor) {
  if (tensor.strides != nullptr) return {tensor.strides, tensor.strides + tensor.ndim};
  Shape strides(tensor.ndim, 1);
  for (int i = tensor.ndim - 1; i > 0; --i) strides[i - 1] = strides[i] * tensor.shape[i];
  return strides;
}

}  // namespace internal

class Tensor : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  // An uninitialised row-major tensor, aligned to 64 bytes. In a module it is made in the memory
  // that the server sends from, so returning it costs no copy.
  static Tensor Empty(const Shape& shape, DLDataType dtype, DLDevice device = kCpu) {
    const int ndim = static_cast<int>(shape.size());
    if (farcall_host != nullptr) {
      FarcallValue made = FarcallNull();
      const int code = farcall_host->new_tensor(shape.data(), ndim, dtype, device, &made);
      return internal::Unguard(code, made).As<Tensor>();
    }
    if (!internal::Same(device, kCpu)) {
      throw Error(ErrorKind::kUnsupported, "only a server can allocate on " + ToString(device));
    }
    constexpr std::align_val_t kAligned{internal::kAlignment};
    void* data = ::operator new(internal::CheckedByteSize(shape, dtype), kAligned);
    return Wrap({data, kCpu, ndim, dtype, const_cast<int64_t*>(shape.data()), nullptr, 0},
                std::shared_ptr<void>(data, [](void* old) { ::operator delete(old, kAligned); }));
  }

  // A copy of `values`, which must be as many as the shape holds.
  template <typename T>
  static Tensor Of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor = Empty(shape, DataTypeOf<T>());
    if (std::cmp_not_equal(values.size(), tensor.size())) {
      throw Error(ErrorKind::kBadArgument, std::to_string(values.size()) + " values do not fill " +
                                               internal::DescribeTensor(tensor.dl()));
    }
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  // A tensor over memory that exists already, with any strides. `owner` is kept until the last
  // reference dies; without one, you must keep the memory alive.
  static Tensor Wrap(const DLTensor& view, std::shared_ptr<void> owner = nullptr) {
    if (view.ndim < 0) throw Error(ErrorKind::kBadArgument, "a tensor has a negative rank");
    Shape layout(view.shape, view.shape + view.ndim);
    internal::CheckedByteSize(layout, view.dtype);
    for (const int64_t stride : internal::Strides(view)) layout.push_back(stride);
    auto* box = new internal::Box<FarcallTensor, std::pair<Shape, std::shared_ptr<void>>>(
        "farcall.Tensor", std::move(layout), std::move(owner));
    box->tensor = view;
    box->tensor.shape = box->state.first.data();
    box->tensor.strides = box->state.first.data() + view.ndim;
    return Tensor(kFarcallTensor, box);
  }

  // A remote tensor has its shape, dtype and device here, but no data.
  const DLTensor& dl() const { return abi<FarcallTensor>().tensor; }
  DLDataType dtype() const { return dl().dtype; }
  DLDevice device() const { return dl().device; }
  // DLPack's structs have no ==.
  bool has_dtype(DLDataType other) const { return internal::Same(dtype(), other); }
  bool is_on(DLDevice other) const { return internal::Same(device(), other); }
  int ndim() const { return dl().ndim; }
  Shape shape() const { return {dl().shape, dl().shape + dl().ndim}; }

  int64_t shape(int axis) const {
    if (axis >= 0 && axis < ndim()) return dl().shape[axis];
    throw Error(ErrorKind::kBadArgument,
                internal::DescribeTensor(dl()) + " has no axis " + std::to_string(axis));
  }

  // The number of elements.
  int64_t size() const {
    int64_t count = 1;
    for (int i = 0; i < ndim(); ++i) count *= dl().shape[i];
    return count;
  }
  uint64_t byte_size() const { return size() * (dtype().bits / 8) * dtype().lanes; }

  // Whether it is row-major with no gaps. Tensors that come from a client always are.
  bool is_contiguous() const {
    if (dl().strides == nullptr || size() == 0) return true;
    int64_t expected = 1;
    for (int i = ndim() - 1; i >= 0; expected *= dl().shape[i--]) {
      if (dl().shape[i] != 1 && dl().strides[i] != expected) return false;
    }
    return true;
  }

  // The first element. Throws if the tensor is remote, or if T is neither its dtype nor void. On
  // a CUDA device it is an address there. On an OpenCL device, data<void>() is the cl_mem.
  template <typename T = void>
  T* data() const {
    if (is_remote()) {
      throw Error(ErrorKind::kBadArgument, "the tensor is on the device; download it first");
    }
    if constexpr (!std::is_void_v<T>) {
      if (device().device_type == kDLOpenCL) {
        throw Error(ErrorKind::kBadArgument,
                    "a tensor on " + ToString(device()) + " has no address");
      }
      if (!internal::Same(dtype(), DataTypeOf<T>())) {
        throw Error(ErrorKind::kBadArgument, internal::DescribeTensor(dl()) + " was read as " +
                                                 internal::ShortName(DataTypeOf<T>()));
      }
    }
    return reinterpret_cast<T*>(static_cast<char*>(dl().data) + dl().byte_offset);
  }

  static std::string TypeName() { return "tensor"; }
  static bool Holds(const FarcallValue& value) { return value.type_code == kFarcallTensor; }
};

// For code on the device: the CUstream or cl_command_queue on which to put an accelerator's work.
// The server waits for it after the call. It also makes a CUDA device the calling thread's.
inline void* StreamOf(DLDevice device) {
  if (farcall_host == nullptr) {
    throw Error(ErrorKind::kUnsupported, "StreamOf works only in a call on a server");
  }
  FarcallValue stream = FarcallNull();
  const int code = farcall_host->get_stream(device, &stream);
  return internal::Unguard(code, stream).As<void*>();
}

}  // namespace farcall

#endif  // FARCALL_TENSOR_H_
