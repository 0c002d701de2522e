#include "server/worker/restorer.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "server/devices/registry.h"
#include "server/ipc/guards.h"
#include "server/worker/partial_restorer.h"
#include "server/worker/shuffler.h"

namespace farcall::server {
namespace {

// Spread over this many calls, a reading of the clock or a launch's delay no longer matters.
constexpr uint64_t kMostCopies = 64;
// Half of the smallest first-level data cache in common use. The function's other tensors take from
// it, down to the least.
constexpr uint64_t kMostHostCopyBytes = 16 << 10;
constexpr uint64_t kLeastHostCopyBytes = 4 << 10;
constexpr uint64_t kMostDeviceCopyBytes = 8 << 20;

// A tensor that the function changes, or that is to be shuffled.
struct ChangedTensor {
  size_t element_size() const { return tensor.byte_size() / tensor.size(); }

  std::string name;
  Device* device;
  Tensor tensor;
  Tensor first_contents;  // Undefined unless it is restored.
  bool is_shuffled = false;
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
  explicit HostRestorer(Shuffler shuffler) : shuffler_(shuffler) {}

  // Null if the tensors are not all on the host, or the invocation cannot move them.
  static std::unique_ptr<Restorer> Create(Invocation& invocation,
                                          const std::vector<ChangedTensor>& changed,
                                          bool use_copies, Shuffler shuffler) {
    if (!std::ranges::all_of(invocation.Operands(), IsOnHost, &Operand::tensor)) return nullptr;
    const uint64_t bytes = BytesOfCopies(changed);
    uint64_t room = kMostHostCopyBytes + bytes;
    for (const Operand& operand : invocation.Operands()) {
      room -= std::min(room, operand.tensor.byte_size());
    }
    room = std::max(room, kLeastHostCopyBytes);

    auto made = std::make_unique<HostRestorer>(shuffler);
    made->changed_ = changed;
    if (use_copies) made->capacity_ = std::clamp<uint64_t>(room / bytes, 1, kMostCopies);
    for (const ChangedTensor& each : changed) {
      made->copies_.push_back(made->MakeCopies(each.tensor));
      std::optional<PartialRestorer>& in_place = made->in_place_.emplace_back();
      if (use_copies && made->capacity_ == 1 && !each.is_shuffled) {
        in_place.emplace(BytesOf(each.tensor), BytesOf(each.first_contents));
      }
    }
    made->loop_ = invocation.LoopOver(made->copies_);
    return made->loop_ ? std::move(made) : nullptr;
  }

  uint64_t capacity() const override { return capacity_; }

  absl::Status Refill(uint64_t calls) override {
    for (size_t i = 0; i < changed_.size(); ++i) {
      if (std::optional<PartialRestorer>& in_place = in_place_[i]) {
        in_place->Restore();
        continue;
      }
      const ChangedTensor& each = changed_[i];
      const size_t size = each.tensor.byte_size();
      const void* contents = each.first_contents.defined() ? each.first_contents.data() : nullptr;
      for (uint64_t call = 0; call < calls; ++call) {
        char* copy = copies_[i].first + call * copies_[i].stride;
        if (contents != nullptr) std::memcpy(copy, contents, size);
        if (each.is_shuffled) shuffler_.Shuffle({copy, size}, each.element_size());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t calls) override { return loop_(calls); }

  void Invalidate() override {
    for (std::optional<PartialRestorer>& tensor : in_place_) {
      if (tensor) tensor->Invalidate();
    }
  }

  bool ConfirmBatch() override {
    bool is_sound = true;
    for (std::optional<PartialRestorer>& tensor : in_place_) {
      if (tensor) is_sound &= tensor->ConfirmBatch();
    }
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
    const size_t stride = StrideOf(tensor);
    if (capacity_ == 1) return {tensor.data(), static_cast<char*>(tensor.data()), stride};
    const uint64_t page = getpagesize();
    const uint64_t bytes = capacity_ * stride + 2 * ipc::kCanaryBytes + page;
    char* first =
        reinterpret_cast<char*>(memory_.emplace_back(bytes / sizeof(AlignedBytes)).data()) +
        ipc::kCanaryBytes;
    // They start where the tensor does within a page, so that they share its placement.
    first +=
        (reinterpret_cast<uintptr_t>(tensor.data()) - reinterpret_cast<uintptr_t>(first)) % page;
    for (uint64_t i = 0; i < capacity_; ++i) std::ranges::copy(BytesOf(tensor), first + i * stride);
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
  // One for each of `changed_`. It is set if the tensor is too large for copies, and not shuffled.
  std::vector<std::optional<PartialRestorer>> in_place_;
  Shuffler shuffler_;
  Invocation::Loop loop_;
};

// One invocation for each set of copies. An accelerator's launch holds its tensors' addresses, so
// they cannot be moved.
class RebindingRestorer final : public Restorer {
 public:
  RebindingRestorer(Invocation& invocation, std::vector<ChangedTensor> changed, Shuffler shuffler)
      : shuffler_(shuffler) {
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
      for (const ChangedTensor& each : call.changed) {
        if (each.first_contents.defined()) {
          FARCALL_RETURN_IF_ERROR(each.device->Copy(each.first_contents, each.tensor));
        }
        if (each.is_shuffled) shuffler_.Shuffle(BytesOf(each.tensor), each.element_size());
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
  Shuffler shuffler_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Restorer>> Restorer::Create(const Call& call,
                                                           std::span<const Operand> operands,
                                                           const ipc::Refills& refills,
                                                           bool use_copies) {
  std::vector<ChangedTensor> changed;
  for (uint32_t i = 0; i < operands.size(); ++i) {
    const Tensor& tensor = operands[i].tensor;
    const bool is_restored = std::ranges::count(refills.restore(), i) != 0;
    const bool is_shuffled = std::ranges::count(refills.shuffle(), i) != 0 && IsOnHost(tensor);
    const auto is_same = [&](const ChangedTensor& known) {
      return known.tensor.data() == tensor.data();
    };
    if (!is_restored && !is_shuffled) continue;
    if (tensor.size() == 0 || std::ranges::any_of(changed, is_same)) continue;
    FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
    Tensor first;
    if (is_restored) {
      FARCALL_ASSIGN_OR_RETURN(first, device->Allocate(tensor.shape(), tensor.dtype()));
      FARCALL_RETURN_IF_ERROR(device->Copy(tensor, first));
    }
    changed.push_back({operands[i].name, device, tensor, std::move(first), is_shuffled});
  }
  if (changed.empty()) return nullptr;
  const Shuffler shuffler(refills.pretend());
  if (auto on_host = HostRestorer::Create(call.invocation, changed, use_copies, shuffler)) {
    return on_host;
  }
  use_copies &= std::ranges::none_of(changed, IsOnHost, &ChangedTensor::tensor);
  auto rebinding =
      std::make_unique<RebindingRestorer>(call.invocation, std::move(changed), shuffler);
  if (use_copies) rebinding->AddCopies(call);
  return rebinding;
}

}  // namespace farcall::server
