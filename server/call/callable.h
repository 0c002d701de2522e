// What loaders give the worker: functions that are bound to their arguments first and run second,
// so that checking and allocating stay outside a timed loop.
#ifndef FARCALL_SERVER_CALL_CALLABLE_H_
#define FARCALL_SERVER_CALL_CALLABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/value/status.h"
#include "farcall/module.h"
#include "server/ipc/operand.h"

namespace farcall::v1 {
class Profile;
}  // namespace farcall::v1

namespace farcall::server {

// Copies of a host tensor's data, which lie `stride` bytes apart.
struct TensorCopies {
  const void* original;
  char* first;
  size_t stride;
};

// One call, ready to run. It may borrow from the arguments and the Callable that made it. Whoever
// bound it owns it, and only one thread may use it at a time.
class Invocation {
 public:
  virtual ~Invocation() = default;

  // A benchmark calls this before each batch of runs, outside the timed span. A `checked` run's
  // result is compared with others, so it should not depend on the runs before it.
  virtual absl::Status BeforeBatch(bool /*checked*/) { return absl::OkStatus(); }

  // Runs the function `times` times, with as little as possible between runs, and stops at the
  // first failure. Only a call whose arguments were all borrowed, not moved, may run more than
  // once.
  virtual absl::Status Run(uint64_t times) = 0;

  // Gives a loop like Run, whose i-th run finds the i-th of each `copies` in place of the original.
  // It is null if this kind of call cannot do that. It borrows the invocation.
  using Loop = std::function<absl::Status(uint64_t times)>;
  virtual Loop LoopOver(const std::vector<TensorCopies>& /*copies*/) { return nullptr; }

  // Puts the last run's outputs into their tensors, if the function leaves them elsewhere. It is
  // for a caller that looks at the tensors before TakeResult, which otherwise does this itself.
  virtual absl::Status Deliver() { return absl::OkStatus(); }

  // What the caller gets from the last run: the function's own result, then its `out` and `inout`
  // tensors. One is returned bare, and several as a tuple.
  virtual absl::StatusOr<RetValue> TakeResult() = 0;

  // Where the struct lies that this parameter points to, for as long as the invocation lasts. It is
  // null for any other kind of parameter.
  virtual void* AddressOfStruct(size_t /*parameter*/) const { return nullptr; }

  // Runs the tear-down, if there is one. No other method may be called afterwards. Otherwise the
  // destructor does it, and can only print a failure.
  virtual absl::Status Finish() { return absl::OkStatus(); }

  // The tensors among the arguments, with the `out` tensors that binding allocated.
  virtual std::vector<Operand> Operands() const = 0;

  // The value that binding gave to each dimension name.
  virtual std::map<std::string, int64_t> Dimensions() const { return {}; }

  virtual RuntimeInUse Runtime() const { return {}; }

  // Adds to a profile what only this kind of call knows: a model's operators, or a kernel's
  // resources. It comes after the last timed run, and may run the call again for about `budget_ns`.
  virtual absl::Status Explain(uint64_t /*budget_ns*/, v1::Profile& /*profile*/) {
    return absl::OkStatus();
  }
};

// A function of a module. All who hold it share it, and any thread may bind it.
class Callable {
 public:
  virtual ~Callable() = default;

  // Checks the arguments and allocates the outputs. No user code runs.
  virtual absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const = 0;

  // The same, for a benchmark. If it can, the call gets state of its own, so that the many runs
  // leave the function as they found it.
  virtual absl::StatusOr<std::unique_ptr<Invocation>> BindForTiming(PackedArgs args) const {
    return Bind(args);
  }

  // Empty if there is none.
  virtual std::string signature() const = 0;
};

// A Callable over a packed function. `signature`, if not empty, takes the place of the function's
// own. `name` begins each error.
absl::StatusOr<std::shared_ptr<const Callable>> MakeCallable(std::string name, PackedFunc function,
                                                             const std::string& signature);

// A function that binds and runs `callable`, for passing to other functions as a value.
PackedFunc AsPackedFunc(std::shared_ptr<const Callable> callable);

// Binds, runs once and gives the result.
absl::StatusOr<RetValue> CallOnce(const Callable& callable, PackedArgs args);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_CALLABLE_H_
