// What the executor knows of the operation that it is working on.
#ifndef FARCALL_SERVER_GATEWAY_EXECUTOR_OPERATION_CONTEXT_H_
#define FARCALL_SERVER_GATEWAY_EXECUTOR_OPERATION_CONTEXT_H_

#include <cstdint>
#include <string_view>

#include "common/wire/stream.h"

namespace farcall::server {

// A plain value, which each job of the operation gets a copy of. It borrows `name`.
struct OperationContext {
  std::string_view name;   // Begins the job's errors: "conv", or "loading conv.c".
  uint64_t operation = 0;  // The id that the client cancels it by. 0 cannot be cancelled.
  Duration timeout{0};     // Zero means none.
  // How many times the server's polling time the gateway polls for the answer.
  int polls = 1;
  const char* limit = "";  // Ends the timeout's error, if it is the server's and not the client's.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_EXECUTOR_OPERATION_CONTEXT_H_
