// A reference function that runs on the client. See "Questions" in session.proto.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_CLIENT_REFERENCE_H_
#define FARCALL_SERVER_GATEWAY_BENCH_CLIENT_REFERENCE_H_

#include <span>
#include <string>
#include <vector>

#include "common/wire/inline_values.h"
#include "server/gateway/bench/bench_request.h"
#include "server/gateway/bench/device_lease.h"

namespace farcall::server {

// A Checker owns it, and only that session's thread may call it.
class ClientReference {
 public:
  struct Answer {
    RetValue result;
    std::vector<Tensor> inputs;  // As the reference left them. An unchanged one is the one given.
  };

  // The arguments must outlive it.
  ClientReference(const BenchRequest& request, DeviceLease& lease, ScheduledHooks& hooks);

  // Calls it with `inputs` in place of the arguments' tensors, as BoundFunction::Inspect does. All
  // memory comes from `allocate`. Other sessions get the device meanwhile, since a client may take
  // any time.
  absl::StatusOr<Answer> Call(std::span<const Tensor> inputs, wire::AllocateTensor allocate);

  const std::string& name() const { return name_; }
  // The time that the calls have taken, which the lease has not counted.
  double waited_ns() const { return static_cast<double>(waited_.count()); }

 private:
  absl::StatusOr<std::vector<RetValue>> Ask(std::span<const RetValue> arguments,
                                            wire::AllocateTensor allocate);

  const std::string name_;
  const std::span<const RetValue> arguments_;
  DeviceLease& lease_;
  ScheduledHooks& hooks_;
  Duration waited_{0};
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_CLIENT_REFERENCE_H_
