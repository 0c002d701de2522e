// A Python function as a Callable. common/types/untyped_call.h says how it meets a signature.
#ifndef FARCALL_SERVER_LOADERS_PYTHON_CALLABLE_H_
#define FARCALL_SERVER_LOADERS_PYTHON_CALLABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "server/call/callable.h"
#include "server/loaders/python/interpreter.h"

namespace farcall::server::python {

struct Function {
  std::string name;
  Object object;
  std::vector<std::string> required;  // The names of its parameters that have no default.
};

// `signature` may be empty.
absl::StatusOr<std::shared_ptr<const Callable>> MakePythonCallable(Function function,
                                                                   const std::string& signature);

}  // namespace farcall::server::python

#endif  // FARCALL_SERVER_LOADERS_PYTHON_CALLABLE_H_
