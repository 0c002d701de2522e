// Keeps the gateway's objects and one worker's in step: which blocks are on loan to the worker,
// what it must release, and what went with an earlier worker.
#ifndef FARCALL_SERVER_GATEWAY_STATE_WORKER_OBJECT_TABLE_H_
#define FARCALL_SERVER_GATEWAY_STATE_WORKER_OBJECT_TABLE_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/wire/codec.h"
#include "server/gateway/state/worker_object.h"
#include "server/ipc/worker.pb.h"

namespace farcall::server {

// An Executor owns it, and calls it on the session's thread. It must outlive the values that it
// makes.
class WorkerObjectTable {
 public:
  explicit WorkerObjectTable(std::shared_ptr<Arena> arena) : arena_(std::move(arena)) {}

  absl::StatusOr<Tensor> NewHostTensor(const wire::Layout& layout, Spacing spacing);

  // Whether the present worker can be given this object as it is.
  bool IsUsable(const WorkerObject& record) const {
    return record.block != nullptr || record.generation == generation_;
  }
  // Names a usable object in a task.
  static void Name(ArgValue object, bool move, v1::Value* out);
  // Records that a task which names it is sent. After a move, the worker has the only reference.
  void Lend(WorkerObject& record, bool move);
  // After a module or function has been made again in a new worker, moves the new object from
  // `fresh` to `stale`, so that the client's old handle works again.
  static void Revive(WorkerObject& stale, WorkerObject& fresh);

  // These three take what the worker has sent, and trust none of it.
  absl::StatusOr<std::shared_ptr<Arena::Block>> AllocateForWorker(uint64_t size, Spacing spacing);
  absl::StatusOr<RetValue> Adopt(const v1::Object& object);
  void OnDropped(const ipc::Answer& answer);

  bool has_releases() const { return !releases_.empty(); }
  void TakeReleases(ipc::Task& task);
  void OnWorkerGone(std::string_view cause);

  Arena& arena() const { return *arena_; }

 private:
  std::shared_ptr<WorkerObject> Track(WorkerObject record);
  Tensor TensorOver(std::shared_ptr<Arena::Block> block, const wire::Layout& layout);

  absl::StatusOr<RetValue> AdoptPlaced(uint64_t id, const wire::Layout& layout);

  const std::shared_ptr<Arena> arena_;
  uint64_t generation_ = 1;
  std::shared_ptr<std::string> cause_of_loss_ = std::make_shared<std::string>();
  // By id. A block has at most one Tensor here, so unique() means what it should.
  absl::flat_hash_map<uint64_t, FarcallObject*> tensors_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Arena::Block>> loans_;
  // What the present worker's tensors on accelerators take of the quota, by id.
  absl::flat_hash_map<uint64_t, std::shared_ptr<void>> charges_;
  std::vector<uint64_t> releases_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_WORKER_OBJECT_TABLE_H_
