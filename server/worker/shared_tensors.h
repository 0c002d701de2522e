// The worker's tensors in the arena, the memory that it shares with the gateway.
#ifndef FARCALL_SERVER_WORKER_SHARED_TENSORS_H_
#define FARCALL_SERVER_WORKER_SHARED_TENSORS_H_

#include <atomic>
#include <optional>
#include <vector>

#include "common/posix/file.h"
#include "common/posix/threads.h"
#include "common/wire/codec.h"
#include "server/worker/gateway_link.h"
#include "server/worker/overrun_detector.h"

namespace farcall::server {

// Only the gateway allocates. A block is on loan to the worker until its tensor dies and the worker
// reports it dropped. The Worker owns it, any thread may call it, and it must outlive its tensors.
class SharedTensors {
 public:
  // `arena` is where all of it is mapped, for as long as the worker lives.
  SharedTensors(char* arena, GatewayLink& gateway) : arena_(arena), gateway_(gateway) {}

  // The tensor over a block that the gateway has sent.
  Tensor Borrow(uint64_t offset, const wire::Layout& layout);
  absl::StatusOr<Tensor> Allocate(const wire::Layout& layout);

  // `tensor` itself if it is one of these, and else a copy that is.
  absl::StatusOr<Tensor> Share(const Tensor& tensor);
  // `tensor` must be one of these.
  uint64_t OffsetOf(const Tensor& tensor) const;

  void ReportDropped(ipc::Answer& answer);

  // Has FindOverrun check a tensor that the task is given. It fails if an earlier overrun has
  // reached the tensor. Allocate does the same for the tensors that it makes.
  absl::Status Watch(const Tensor& tensor);
  // Says which of the watched tensors was overrun, if one was, and stops watching them.
  std::optional<Overrun> FindOverrun();

  // While this is set, new tensors are neither poisoned nor watched, because that would be timed.
  void set_timing(bool timing) { timing_.store(timing, std::memory_order_relaxed); }
  bool timing() const { return timing_.load(std::memory_order_relaxed); }

 private:
  struct Block {
    uint64_t offset;
    uint64_t size;
  };

  absl::StatusOr<uint64_t> FindRoom(uint64_t size);
  std::optional<uint64_t> Reuse(uint64_t size);
  bool HoldsTooMuch();

  char* const arena_;
  GatewayLink& gateway_;
  std::atomic<bool> timing_ = false;
  std::atomic<bool> watching_ = false;  // Spares a call without tensors the mutex.

  PlainMutex mutex_;
  OverrunDetector detector_ ABSL_GUARDED_BY(mutex_){arena_};
  // Until they are reported, these serve again, so that a function that allocates in a timed loop
  // asks the gateway only once.
  std::vector<Block> dropped_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_SHARED_TENSORS_H_
