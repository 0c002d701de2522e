// Gives each timed call the first contents of the tensors that the function changes.
#ifndef FARCALL_SERVER_WORKER_RESTORER_H_
#define FARCALL_SERVER_WORKER_RESTORER_H_

#include <cstdint>
#include <memory>
#include <span>

#include "server/call/callable.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// The copying must stay outside the timed span, and reading the clock around every call would cost
// as much as a short call. So a Restorer keeps several copies of each small tensor. It refills them
// all, and then the calls run back to back, each on a copy of its own. On the CPU the copies fit in
// the first-level cache, where a lone tensor of that size would be too. A large tensor is refilled
// where it is, before each call, and only in the parts that calls change if those are few.
// A refill also shuffles the tensors that are to vary.
//
// A Stopwatch owns it. Only the worker's main thread may call it.
class Restorer {
 public:
  // A call that is bound already. All three must outlive the restorer.
  struct Call {
    const Callable& callable;
    PackedArgs arguments;
    Invocation& invocation;
  };

  // Remembers what the `operands` to restore hold now. It is null if `refills` leaves nothing to
  // do. Without `use_copies`, the function is always given those tensors themselves.
  static absl::StatusOr<std::unique_ptr<Restorer>> Create(const Call& call,
                                                          std::span<const Operand> operands,
                                                          const ipc::Refills& refills,
                                                          bool use_copies);
  virtual ~Restorer() = default;

  // The most calls that one Refill can prepare. It is at least 1.
  virtual uint64_t capacity() const = 0;
  virtual absl::Status Refill(uint64_t calls) = 0;
  // Makes the calls that the last Refill prepared.
  virtual absl::Status Run(uint64_t calls) = 0;
  // Says that something other than Run may have changed the tensors.
  virtual void Invalidate() {}
  // Call it after a batch, outside its time. It is false if a call may not have had the first
  // contents. The batch must then be run again, and that cannot happen twice for one tensor.
  virtual bool ConfirmBatch() { return true; }
  // Fails if a call has written outside the copies on the host.
  virtual absl::Status CheckCanaries() const { return absl::OkStatus(); }
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_RESTORER_H_
