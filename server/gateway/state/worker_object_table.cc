#include "server/gateway/state/worker_object_table.h"

namespace farcall::server {
namespace {

// Keeps a task well under the limit of a message. The rest go with the next.
constexpr int kMostReleasesInTask = 50'000;

struct StandIn {
  static constexpr const char* kTypeKey = "farcall.WorkerObject";
  explicit StandIn(std::shared_ptr<WorkerObject> record) : record(std::move(record)) {}
  std::shared_ptr<WorkerObject> record;
};

}  // namespace

WorkerObject* WorkerObject::Of(ArgValue value) {
  if (!wire::IsHeldByHandle(value)) return nullptr;
  return static_cast<WorkerObject*>(value.value().v_object->host);
}

void WorkerObject::Describe(ArgValue value, v1::Object* out) {
  const WorkerObject& record = *Of(value);
  out->set_kind(record.kind);
  if (record.kind == v1::Object::TENSOR) {
    wire::Encode(*value.As<DLTensor*>(), out->mutable_tensor());
  } else if (record.kind == v1::Object::OPAQUE) {
    out->set_type_key(record.name);
  } else {
    out->set_signature(record.signature);
  }
}

std::string WorkerObject::NameOf(ArgValue value) {
  const WorkerObject* record = Of(value);
  if (record == nullptr || record->kind == v1::Object::TENSOR) return value.TypeName();
  const char* kind = record->kind == v1::Object::FUNCTION ? "function"
                     : record->kind == v1::Object::MODULE ? "module"
                                                          : "object";
  return record->name.empty() ? Cat("a returned ", kind) : Cat("the ", kind, " ", record->name);
}

std::shared_ptr<WorkerObject> WorkerObjectTable::Track(WorkerObject record) {
  record.cause_of_loss = cause_of_loss_;
  record.table = this;
  return {new WorkerObject(std::move(record)), [this, born = generation_](WorkerObject* dead) {
            if (dead->generation == generation_) releases_.push_back(dead->id);
            const bool placed = dead->kind == v1::Object::TENSOR && dead->block == nullptr &&
                                born == generation_ && charges_.erase(dead->id) != 0;
            if (placed || dead->block != nullptr) tensors_.erase(dead->id);
            delete dead;
          }};
}

Tensor WorkerObjectTable::TensorOver(std::shared_ptr<Arena::Block> block,
                                     const wire::Layout& layout) {
  const uint64_t offset = block->offset;
  const std::shared_ptr<WorkerObject> record =
      Track({.kind = v1::Object::TENSOR, .id = offset, .block = std::move(block)});
  Tensor tensor = Tensor::Wrap(layout.View(record->block->data()), record);
  tensor.get()->host = record.get();
  tensors_[record->id] = tensor.get();
  return tensor;
}

absl::StatusOr<Tensor> WorkerObjectTable::NewHostTensor(const wire::Layout& layout,
                                                        Spacing spacing) {
  FARCALL_ASSIGN_OR_RETURN(auto block, arena_->Allocate(layout.byte_size, spacing));
  return TensorOver(std::move(block), layout);
}

void WorkerObjectTable::Name(ArgValue object, bool move, v1::Value* out) {
  const WorkerObject& record = *WorkerObject::Of(object);
  if (record.block != nullptr) WorkerObject::Describe(object, out->mutable_object());
  v1::Ref* ref = out->has_object() ? out->mutable_object()->mutable_ref() : out->mutable_ref();
  ref->set_handle(record.id);
  ref->set_move(move);
}

void WorkerObjectTable::Lend(WorkerObject& record, bool move) {
  if (record.block != nullptr) loans_.try_emplace(record.id, record.block);
  record.generation = move ? 0 : generation_;
}

void WorkerObjectTable::Revive(WorkerObject& stale, WorkerObject& fresh) {
  stale.id = fresh.id;
  stale.cause_of_loss = fresh.cause_of_loss;
  stale.generation = std::exchange(fresh.generation, 0);
}

absl::StatusOr<std::shared_ptr<Arena::Block>> WorkerObjectTable::AllocateForWorker(
    uint64_t size, Spacing spacing) {
  FARCALL_ASSIGN_OR_RETURN(auto block, arena_->Allocate(size, spacing));
  loans_.emplace(block->offset, block);
  return block;
}

absl::StatusOr<RetValue> WorkerObjectTable::Adopt(const v1::Object& object) {
  const uint64_t id = object.ref().handle();
  const auto damaged = [] {
    return Failure(ErrorKind::kInternal, "the worker's answer is damaged");
  };
  if (object.kind() == v1::Object::TENSOR) {
    if (const auto known = tensors_.find(id); known != tensors_.end()) {
      return RetValue(ArgValue({kFarcallTensor, 0, {.v_object = known->second}}));
    }
    FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(object.tensor()));
    if (!internal::Same(layout.device, kCpu)) {
      if (id % 2 == 0 || layout.device.device_type == kDLCPU) return damaged();
      return AdoptPlaced(id, layout);
    }
    const auto loan = loans_.find(id);
    if (loan == loans_.end() || loan->second->size != layout.byte_size) return damaged();
    Tensor tensor = TensorOver(loan->second, layout);
    WorkerObject::Of(tensor)->generation = generation_;
    return RetValue(std::move(tensor));
  }
  if (object.kind() < v1::Object::FUNCTION || object.kind() > v1::Object::OPAQUE) return damaged();
  auto stand_in = Ref<StandIn>::Make(Track({.kind = object.kind(),
                                            .generation = generation_,
                                            .id = id,
                                            .name = object.type_key(),
                                            .signature = object.signature()}));
  stand_in.get()->host = stand_in->record.get();
  return RetValue(std::move(stand_in));
}

absl::StatusOr<RetValue> WorkerObjectTable::AdoptPlaced(uint64_t id, const wire::Layout& layout) {
  // First, so that the worker releases a tensor that is refused.
  const std::shared_ptr<WorkerObject> record =
      Track({.kind = v1::Object::TENSOR, .generation = generation_, .id = id});
  FARCALL_ASSIGN_OR_RETURN(auto charge, arena_->budget().ChargeTo(layout.device, layout.byte_size));
  charges_[id] = std::move(charge);
  Tensor tensor = Tensor::Wrap(layout.View(nullptr), record);
  tensor.get()->host = record.get();
  tensors_[id] = tensor.get();
  return RetValue(std::move(tensor));
}

void WorkerObjectTable::OnDropped(const ipc::Answer& answer) {
  for (const uint64_t offset : answer.dropped()) loans_.erase(offset);
}

void WorkerObjectTable::TakeReleases(ipc::Task& task) {
  for (; has_releases() && task.release_size() < kMostReleasesInTask; releases_.pop_back()) {
    // The worker may have returned a tensor again since its release was noted.
    if (!tensors_.contains(releases_.back())) task.add_release(releases_.back());
  }
}

void WorkerObjectTable::OnWorkerGone(std::string_view cause) {
  *std::exchange(cause_of_loss_, std::make_shared<std::string>()) = cause;
  ++generation_;
  for (const auto& [id, charge] : charges_) tensors_.erase(id);
  charges_.clear();
  loans_.clear();
  releases_.clear();
}

}  // namespace farcall::server
