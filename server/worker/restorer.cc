#include "server/worker/restorer.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "server/devices/registry.h"
#include "server/ipc/guards.h"
#include "server/worker/partial_restorer.h"

namespace farcall::server {
namespace {

// Spread over this many calls, a reading of the clock or a launch's delay no longer matters.
constexpr uint64_t kMostCopies = 64;
// Half of the smallest first-level data cache in common use. The function's other tensors take from
// it, down to the least.
constexpr uint64_t kMostHostCopyBytes = 16 << 10;
constexpr uint64_t kLeastHostCopyBytes = 4 << 10;
constexpr uint64_t kMostDeviceCopyBytes = 8 << 20;

// A tensor that the function changes.
struct ChangedTensor {
  std::string name;
  Device* device;
  Tensor tensor;
  Tensor first_contents;
};

struct alignas(internal::kAlignment) AlignedBytes {
  char bytes[internal::kAlignment];
};

uint64_t StrideOf(const Tensor& tensor) {
  return (tensor.byte_size() + sizeof(AlignedBytes) - 1) / sizeof(AlignedBytes) *
         sizeof(AlignedBytes);
}

uint64_t BytesOfCopies(const std::vector<ChangedTensor>& changed) {
  uint64_t bytes = 0;
  for (const ChangedTensor& each : changed) bytes += StrideOf(each.tensor);
  return std::max<uint64_t>(bytes, 1);
}

// One invocation, whose tensors move from copy to copy.
class HostRestorer final : public Restorer {
 public:
  // Null if the tensors are not all on the host, or the invocation cannot move them.
  static std::unique_ptr<Restorer> Create(Invocation& invocation,
                                          const std::vector<ChangedTensor>& changed,
                                          bool use_copies) {
    if (!std::ranges::all_of(invocation.Operands(), IsOnHost, &Operand::tensor)) return nullptr;
    const uint64_t bytes = BytesOfCopies(changed);
    uint64_t room = kMostHostCopyBytes + bytes;
    for (const Operand& operand : invocation.Operands()) {
      room -= std::min(room, operand.tensor.byte_size());
    }
    room = std::max(room, kLeastHostCopyBytes);

    auto made = std::make_unique<HostRestorer>();
    made->changed_ = changed;
    if (use_copies) made->capacity_ = std::clamp<uint64_t>(room / bytes, 1, kMostCopies);
    for (const ChangedTensor& each : changed)
      made->copies_.push_back(made->MakeCopies(each.tensor));
    if (use_copies && made->capacity_ == 1) {
      for (const ChangedTensor& each : changed) {
        made->in_place_.emplace_back(BytesOf(each.tensor), BytesOf(each.first_contents));
      }
    }
    made->loop_ = invocation.LoopOver(made->copies_);
    return made->loop_ ? std::move(made) : nullptr;
  }

  uint64_t capacity() const override { return capacity_; }

  absl::Status Refill(uint64_t calls) override {
    for (PartialRestorer& tensor : in_place_) tensor.Restore();
    if (!in_place_.empty()) return absl::OkStatus();
    for (size_t i = 0; i < changed_.size(); ++i) {
      const std::span<char> contents = BytesOf(changed_[i].first_contents);
      for (uint64_t call = 0; call < calls; ++call) {
        std::memcpy(copies_[i].first + call * copies_[i].stride, contents.data(), contents.size());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t calls) override { return loop_(calls); }

  void Invalidate() override {
    for (PartialRestorer& tensor : in_place_) tensor.Invalidate();
  }

  bool ConfirmBatch() override {
    bool is_sound = true;
    for (PartialRestorer& tensor : in_place_) is_sound &= tensor.ConfirmBatch();
    return is_sound;
  }

  absl::Status CheckCanaries() const override {
    for (size_t i = 0; i < canaries_.size(); ++i) {
      const ipc::Damage damage = canaries_[i].Check();
      if (damage != ipc::Damage::kNone)
        return ipc::OverrunError(damage, "the function", changed_[i].name);
    }
    return absl::OkStatus();
  }

 private:
  // The copies lie side by side, so an overrun of any but the last goes unseen. Every call has the
  // same inputs, and a function that overruns will soon do so on the last copy too.
  TensorCopies MakeCopies(const Tensor& tensor) {
    const uint64_t stride = StrideOf(tensor);
    if (capacity_ == 1) return {tensor.data(), static_cast<char*>(tensor.data()), stride};
    const uint64_t bytes = capacity_ * stride + 2 * ipc::kCanaryBytes;
    char* first =
        reinterpret_cast<char*>(memory_.emplace_back(bytes / sizeof(AlignedBytes)).data()) +
        ipc::kCanaryBytes;
    const std::span<char> all(first, (capacity_ - 1) * stride + tensor.byte_size());
    canaries_.emplace_back(all, reinterpret_cast<uintptr_t>(first)).Set();
    return {tensor.data(), first, stride};
  }

  uint64_t capacity_ = 1;
  std::vector<ChangedTensor> changed_;
  std::vector<TensorCopies> copies_;  // One for each of `changed_`.
  // The same, or empty if the tensors themselves are used.
  std::vector<std::vector<AlignedBytes>> memory_;
  std::vector<ipc::Guards> canaries_;
  // One for each of `changed_` if they are too large for copies, and else empty.
  std::vector<PartialRestorer> in_place_;
  Invocation::Loop loop_;
};

// One invocation for each set of copies. An accelerator's launch holds its tensors' addresses, so
// they cannot be moved.
class RebindingRestorer final : public Restorer {
 public:
  RebindingRestorer(Invocation& invocation, std::vector<ChangedTensor> changed) {
    calls_.push_back({&invocation, std::move(changed)});
  }

  // Stops early, which is harmless, if the device runs out of memory.
  void AddCopies(const Call& call) {
    uint64_t bytes = BytesOfCopies(calls_[0].changed);
    for (const Operand& operand : call.invocation.Operands()) {
      if (operand.role == Operand::Role::kOut) bytes += operand.tensor.byte_size();
    }
    const uint64_t wanted = std::min(kMostCopies, kMostDeviceCopyBytes / bytes);
    while (calls_.size() < wanted && AddCopy(call).ok()) continue;
  }

  uint64_t capacity() const override { return calls_.size(); }

  absl::Status Refill(uint64_t calls) override {
    for (const BoundCall& call : std::span(calls_).first(calls)) {
      for (const auto& [name, device, tensor, first_contents] : call.changed) {
        FARCALL_RETURN_IF_ERROR(device->Copy(first_contents, tensor));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t calls) override {
    for (const BoundCall& call : std::span(calls_).first(calls)) {
      FARCALL_RETURN_IF_ERROR(call.invocation->Run(1));
    }
    return absl::OkStatus();
  }

 private:
  struct BoundCall {
    Invocation* invocation = nullptr;
    std::vector<ChangedTensor> changed;
    std::vector<FarcallValue> arguments;  // They borrow from the first call's, and from `changed`.
    std::unique_ptr<Invocation> owned;    // Null for the first call.
  };

  absl::Status AddCopy(const Call& call) {
    BoundCall made = {.changed = calls_[0].changed};
    for (size_t i = 0; i < call.arguments.size(); ++i)
      made.arguments.push_back(call.arguments[i].raw());
    for (ChangedTensor& each : made.changed) {
      const Tensor original = each.tensor;
      FARCALL_ASSIGN_OR_RETURN(each.tensor,
                               each.device->Allocate(original.shape(), original.dtype()));
      bool found = false;
      for (FarcallValue& argument : made.arguments) {
        const ArgValue value(argument);
        if (!value.IsObjectRef<Tensor>() || value.As<Tensor>().data() != original.data()) continue;
        argument = ArgValue(each.tensor).raw();
        found = true;
      }
      if (!found) return absl::UnimplementedError("the tensor is inside a list or a map");
    }
    FARCALL_ASSIGN_OR_RETURN(
        made.owned, call.callable.BindForTiming({made.arguments.data(), made.arguments.size()}));
    made.invocation = made.owned.get();
    calls_.push_back(std::move(made));
    return absl::OkStatus();
  }

  std::vector<BoundCall> calls_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Restorer>> Restorer::Create(const Call& call,
                                                           std::span<const Operand> changed,
                                                           bool use_copies) {
  std::vector<ChangedTensor> remembered;
  for (const Operand& operand : changed) {
    const Tensor& tensor = operand.tensor;
    const auto is_same = [&](const ChangedTensor& known) {
      return known.tensor.data() == tensor.data();
    };
    if (tensor.size() == 0 || std::ranges::any_of(remembered, is_same)) continue;
    FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
    FARCALL_ASSIGN_OR_RETURN(Tensor first, device->Allocate(tensor.shape(), tensor.dtype()));
    FARCALL_RETURN_IF_ERROR(device->Copy(tensor, first));
    remembered.push_back({operand.name, device, tensor, std::move(first)});
  }
  if (auto on_host = HostRestorer::Create(call.invocation, remembered, use_copies)) return on_host;
  auto rebinding = std::make_unique<RebindingRestorer>(call.invocation, std::move(remembered));
  if (use_copies && std::ranges::none_of(changed, IsOnHost, &Operand::tensor))
    rebinding->AddCopies(call);
  return rebinding;
}

}  // namespace farcall::server
