// A function together with the calls that make and free its context, and with its own way to take a
// workload's inputs. `Preparation` in session.proto has the rules.
//
// Binding it runs the set-up, so every worker that times or checks it gets a context of its own,
// for the very tensors that the function will get.
#ifndef FARCALL_SERVER_CALL_PREPARED_CALLABLE_H_
#define FARCALL_SERVER_CALL_PREPARED_CALLABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "server/call/callable.h"

namespace farcall::server {

struct Preparation {
  // Each argument is a constant or a placeholder.
  struct Step {
    std::string name;
    std::shared_ptr<const Callable> callable;
    std::vector<RetValue> arguments;
  };

  Step function;
  std::vector<Step> setup;
  std::vector<Step> teardown;
  std::string inputs;  // The signature of what the caller passes, if that is not the function's.
};

// It fails if `inputs` is not a signature. Any thread may bind the result, and binding fails if a
// set-up call does. An invocation borrows the Callable that made it.
absl::StatusOr<std::shared_ptr<const Callable>> MakePreparedCallable(Preparation preparation);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_PREPARED_CALLABLE_H_
