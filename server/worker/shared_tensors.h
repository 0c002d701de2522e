// The worker's tensors in the arena, the memory that it shares with the gateway.
#ifndef FARCALL_SERVER_WORKER_SHARED_TENSORS_H_
#define FARCALL_SERVER_WORKER_SHARED_TENSORS_H_

#include <mutex>
#include <optional>
#include <vector>

#include "common/posix/file.h"
#include "common/wire/codec.h"
#include "server/worker/gateway_link.h"

namespace farcall::server {

// Only the gateway allocates. A block is on loan to the worker until its tensor dies and the worker
// reports it dropped. It is thread-safe, and must outlive its tensors.
class SharedTensors {
 public:
  SharedTensors(Mapping arena, GatewayLink& gateway)
      : arena_(std::move(arena)), gateway_(gateway) {}

  // The tensor over a block that the gateway has sent.
  Tensor Borrow(uint64_t offset, const wire::Layout& layout);
  absl::StatusOr<Tensor> Allocate(const wire::Layout& layout);

  // `tensor` itself if it is one of these, and else a copy that is.
  absl::StatusOr<Tensor> Share(const Tensor& tensor);
  // `tensor` must be one of these.
  uint64_t OffsetOf(const Tensor& tensor) const;

  void ReportDropped(ipc::Answer& answer);

 private:
  struct Block {
    uint64_t offset;
    uint64_t size;
  };

  std::optional<uint64_t> Reuse(uint64_t size);
  bool HoldsTooMuch();

  const Mapping arena_;
  GatewayLink& gateway_;
  std::mutex mutex_;
  // Until they are reported, these serve again, so that a function that allocates in a timed loop
  // asks the gateway only once.
  std::vector<Block> dropped_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SHARED_TENSORS_H_
