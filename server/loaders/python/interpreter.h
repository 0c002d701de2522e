// The device's own Python, inside the worker, with common/python/bridge.py loaded. It is opened at
// run time and reached through its stable ABI, so the server is built without Python's headers and
// works with any version from 3.8 on.
//
// Any thread may use these classes. Each takes the GIL as it needs it. Failure is thrown as a
// farcall::Error, and a Python exception as kRaised.
#ifndef FARCALL_SERVER_LOADERS_PYTHON_INTERPRETER_H_
#define FARCALL_SERVER_LOADERS_PYTHON_INTERPRETER_H_

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "farcall/module.h"

namespace farcall::server::python {

// One reference to a Python object. It may be empty.
class Object {
 public:
  Object() = default;
  explicit Object(void* owned) : raw_(owned) {}
  Object(const Object& other);
  Object(Object&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  Object& operator=(Object other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Object();

  static Object OfBytes(std::string_view bytes);
  // A tuple with a function for each tensor, which keeps it alive and gives it as a DLPack capsule.
  static Object OfExports(std::span<const Tensor> tensors);

  bool empty() const { return raw_ == nullptr; }
  void* get() const { return raw_; }

  Object CallMethod(const char* name, std::initializer_list<Object> arguments = {}) const;
  // Calls it so many times, with nothing else between the calls, and gives the last result.
  Object Repeat(const Object& arguments, uint64_t times) const;
  // The value in what the bridge's `encode` gave.
  RetValue Decoded() const;

 private:
  void* raw_ = nullptr;
};

struct Interpreter {
  // Starts it, the first time. If the device has none, the error is kUnsupported.
  static const Interpreter& Get();

  Object bridge;
  std::string name;  // "Python 3.11.2"
};

}  // namespace farcall::server::python

#endif  // FARCALL_SERVER_LOADERS_PYTHON_INTERPRETER_H_
