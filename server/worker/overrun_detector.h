// Finds out whether a call wrote outside its tensors, from the canaries of ipc/guards.h.
#ifndef FARCALL_SERVER_WORKER_OVERRUN_DETECTOR_H_
#define FARCALL_SERVER_WORKER_OVERRUN_DETECTOR_H_

#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "server/ipc/guards.h"

namespace farcall::server {

struct Overrun {
  std::span<const char> tensor;
  ipc::Damage damage;
};

// It watches the blocks of one task. SharedTensors owns it, and calls it under its mutex.
class OverrunDetector {
 public:
  // `arena` is the start of the worker's mapping.
  explicit OverrunDetector(char* arena) : arena_(arena) {}

  // The block's canaries must be intact.
  void Watch(uint64_t offset, uint64_t size) { watched_.try_emplace(offset, size); }
  // Checks a block for the last time, because the call has let go of it.
  void OnDropped(uint64_t offset);

  // Checks the other blocks, and forgets them all. If the damage is confined to one tensor's
  // canaries, it writes those again, so that the tensor can still be used.
  std::optional<Overrun> Finish();

 private:
  ipc::Guards GuardsOf(uint64_t offset, uint64_t size) const;
  bool Check(uint64_t offset, uint64_t size);

  char* const arena_;
  absl::flat_hash_map<uint64_t, uint64_t> watched_;  // The size at each offset.
  std::optional<Overrun> likeliest_;
  int damaged_blocks_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_OVERRUN_DETECTOR_H_
