// Python's values as Farcall's, and back. Everything here needs the GIL.
#ifndef FARCALL_CLIENT_PYTHON_EXT_CONVERT_H_
#define FARCALL_CLIENT_PYTHON_EXT_CONVERT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "client/python/ext/client.h"

namespace farcall::python {

// What the package's Python code gives the extension on import. It lasts as long as the process.
struct Package {
  nb::handle tensor, function, module, future, object;  // Subclasses of RemoteValue.
  nb::handle dtype, device;                             // Subclasses of str.
  nb::handle errors;                                    // The exception class for each kind's name.
  nb::handle simplify;  // Turns an argument of any other type into a known one, or raises.
  nb::handle array;     // Makes a NumPy array from bytes, a dtype and a shape.
};

inline Package package;

// A value on the device.
struct RemoteValue {
  // A further reference, which a move on another thread cannot take away. Throws after a move.
  RetValue Get() const;

  RetValue value;  // Null once it has been moved.
  Client* client;
  nb::object session;  // Keeps `client` alive.
  std::string label;   // The name of the module or function, where it has one.
};

struct Callable : RemoteValue {};

// What farcall.move gives.
struct Moved {
  nb::object handle;
};

// Borrows the memory of a DLPack tensor, which it reads as `dtype` if that is given. The lanes of
// a vector dtype are then the last axis, and the memory must be contiguous.
struct View {
  View(nb::handle source, const std::optional<std::string>& dtype);

  nb::ndarray<nb::ro> memory;
  Tensor tensor;
};

// Converts the values of one operation, and keeps the memory of their local tensors alive.
class Converter {
 public:
  RetValue Convert(nb::handle value) { return Convert(value, 0); }
  // Throws unless `value` is a local tensor.
  Tensor LocalTensor(nb::handle value);
  // Keeps an object alive too, for code that cannot take the GIL to let go of it.
  nb::handle Keep(nb::object value) { return kept_.emplace_back(std::move(value)); }

 private:
  RetValue Convert(nb::handle value, int depth);
  RetValue ConvertContainer(nb::handle value, int depth);
  RetValue ConvertOther(nb::handle value, int depth);

  std::vector<nb::ndarray<nb::ro>> borrowed_;
  std::vector<nb::object> kept_;
  size_t count_ = 0;
};

// The arguments of one call. What farcall.move marks is taken only once all have converted.
class CallArguments {
 public:
  CallArguments(const RemoteValue& function, const nb::tuple& arguments, bool may_move = true);

  PackedArgs packed() { return {reinterpret_cast<FarcallValue*>(values_.data()), values_.size()}; }

 private:
  Converter converter_;
  std::vector<RetValue> values_;
};

// A local tensor, which must be contiguous, becomes a NumPy array over the same memory.
nb::object ToPython(Client& client, const RetValue& value, std::string label = "");
nb::object ToPython(DLDataType dtype);
nb::object ToPython(DLDevice device);
nb::tuple ToPython(const Shape& shape);

// Keeps the memory of `tensor` for as long as an array uses it.
nb::capsule OwnerOf(const Tensor& tensor);

// Bytes that are not UTF-8 become surrogates, as in a file's name, and so survive a round trip.
nb::str Text(std::string_view bytes);

// Both throw kBadArgument.
DLDataType DataTypeNamed(const std::string& name);
DLDevice DeviceNamed(const std::string& name);

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_CONVERT_H_
