// What a worker tells the gateway of a call that it has bound for timing. See Bind in worker.proto.
#ifndef FARCALL_SERVER_IPC_OPERAND_H_
#define FARCALL_SERVER_IPC_OPERAND_H_

#include <string>

#include "farcall/tensor.h"

namespace farcall::server {

// A tensor that a call is given, and what the function may do with it.
struct Operand {
  enum class Role {
    kUnknown,  // No signature says.
    kIn,
    kOut,
    kInOut,
  };

  std::string name;  // "w", or "argument 1"
  Role role = Role::kUnknown;
  Tensor tensor;
};

// What runs a model. Compiled code needs nothing, and leaves the name empty.
struct RuntimeInUse {
  std::string name;
  int threads = 0;
  bool is_slow_to_start = false;  // So a benchmark should keep its worker from round to round.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_IPC_OPERAND_H_
