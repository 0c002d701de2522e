#include "server/gateway/residents.h"

namespace farcall::server {
namespace {

// Keeps a task well under the limit of a message. The rest go with the next.
constexpr int kMostReleasesInTask = 50'000;

struct StandIn {
  static constexpr const char* kTypeKey = "farcall.Resident";
  explicit StandIn(std::shared_ptr<Resident> resident) : resident(std::move(resident)) {}
  std::shared_ptr<Resident> resident;
};

}  // namespace

Resident* Resident::Of(ArgValue value) {
  if (!wire::IsHeldByHandle(value)) return nullptr;
  return static_cast<Resident*>(value.value().v_object->host);
}

void Resident::Describe(ArgValue value, v1::Object* out) {
  const Resident& resident = *Of(value);
  out->set_kind(resident.kind);
  if (resident.kind == v1::Object::TENSOR) {
    wire::Encode(*value.As<DLTensor*>(), out->mutable_tensor());
  } else if (resident.kind == v1::Object::OPAQUE) {
    out->set_type_key(resident.name);
  } else {
    out->set_signature(resident.signature);
  }
}

std::string Resident::NameOf(ArgValue value) {
  const Resident* resident = Of(value);
  if (resident == nullptr || resident->kind == v1::Object::TENSOR) return value.TypeName();
  const char* kind = resident->kind == v1::Object::FUNCTION ? "function"
                     : resident->kind == v1::Object::MODULE ? "module"
                                                            : "object";
  return resident->name.empty() ? Cat("a returned ", kind) : Cat("the ", kind, " ", resident->name);
}

std::shared_ptr<Resident> Residents::Track(Resident resident) {
  resident.cause_of_loss = cause_of_loss_;
  return {new Resident(std::move(resident)), [this, born = generation_](Resident* dead) {
            if (dead->generation == generation_) releases_.push_back(dead->id);
            const bool placed = dead->kind == v1::Object::TENSOR && dead->block == nullptr &&
                                born == generation_ && charges_.erase(dead->id) != 0;
            if (placed || dead->block != nullptr) tensors_.erase(dead->id);
            delete dead;
          }};
}

Tensor Residents::TensorOver(std::shared_ptr<Arena::Block> block, const wire::Layout& layout) {
  const uint64_t offset = block->offset;
  const std::shared_ptr<Resident> resident =
      Track({.kind = v1::Object::TENSOR, .id = offset, .block = std::move(block)});
  Tensor tensor = Tensor::Wrap(layout.View(resident->block->data()), resident);
  tensor.get()->host = resident.get();
  tensors_[resident->id] = tensor.get();
  return tensor;
}

absl::StatusOr<Tensor> Residents::NewHostTensor(const wire::Layout& layout, Spacing spacing) {
  FARCALL_ASSIGN_OR_RETURN(auto block, arena_->Allocate(layout.byte_size, spacing));
  return TensorOver(std::move(block), layout);
}

void Residents::Name(ArgValue object, bool move, v1::Value* out) {
  const Resident& resident = *Resident::Of(object);
  if (resident.block != nullptr) Resident::Describe(object, out->mutable_object());
  v1::Ref* ref = out->has_object() ? out->mutable_object()->mutable_ref() : out->mutable_ref();
  ref->set_handle(resident.id);
  ref->set_move(move);
}

void Residents::Lend(Resident& resident, bool move) {
  if (resident.block != nullptr) loans_.try_emplace(resident.id, resident.block);
  resident.generation = move ? 0 : generation_;
}

void Residents::Revive(Resident& stale, Resident& fresh) {
  stale.id = fresh.id;
  stale.cause_of_loss = fresh.cause_of_loss;
  stale.generation = std::exchange(fresh.generation, 0);
}

absl::StatusOr<std::shared_ptr<Arena::Block>> Residents::AllocateForWorker(uint64_t size,
                                                                           Spacing spacing) {
  FARCALL_ASSIGN_OR_RETURN(auto block, arena_->Allocate(size, spacing));
  loans_.emplace(block->offset, block);
  return block;
}

absl::StatusOr<RetValue> Residents::Adopt(const v1::Object& object) {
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
    Resident::Of(tensor)->generation = generation_;
    return RetValue(std::move(tensor));
  }
  if (object.kind() < v1::Object::FUNCTION || object.kind() > v1::Object::OPAQUE) return damaged();
  auto stand_in = Ref<StandIn>::Make(Track({.kind = object.kind(),
                                            .generation = generation_,
                                            .id = id,
                                            .name = object.type_key(),
                                            .signature = object.signature()}));
  stand_in.get()->host = stand_in->resident.get();
  return RetValue(std::move(stand_in));
}

absl::StatusOr<RetValue> Residents::AdoptPlaced(uint64_t id, const wire::Layout& layout) {
  // First, so that the worker releases a tensor that is refused.
  const std::shared_ptr<Resident> resident =
      Track({.kind = v1::Object::TENSOR, .generation = generation_, .id = id});
  FARCALL_ASSIGN_OR_RETURN(auto charge, arena_->budget().ChargeTo(layout.device, layout.byte_size));
  charges_[id] = std::move(charge);
  Tensor tensor = Tensor::Wrap(layout.View(nullptr), resident);
  tensor.get()->host = resident.get();
  tensors_[id] = tensor.get();
  return RetValue(std::move(tensor));
}

void Residents::OnDropped(const ipc::Answer& answer) {
  for (const uint64_t offset : answer.dropped()) loans_.erase(offset);
}

void Residents::TakeReleases(ipc::Task& task) {
  for (; has_releases() && task.release_size() < kMostReleasesInTask; releases_.pop_back()) {
    // The worker may have returned a tensor again since its release was noted.
    if (!tensors_.contains(releases_.back())) task.add_release(releases_.back());
  }
}

void Residents::OnWorkerGone(std::string_view cause) {
  *std::exchange(cause_of_loss_, std::make_shared<std::string>()) = cause;
  ++generation_;
  for (const auto& [id, charge] : charges_) tensors_.erase(id);
  charges_.clear();
  loans_.clear();
  releases_.clear();
}

}  // namespace farcall::server
