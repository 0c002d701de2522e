#include "server/worker/device_guards.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/synchronization/mutex.h"
#include "server/devices/registry.h"
#include "server/ipc/guards.h"

namespace farcall::server {
namespace {

// On each side. A grid that is rounded up to a block of 1,024 threads overruns by less.
constexpr int64_t kDeviceCanaryBytes = 12 << 10;
// Damage within this many words of the far end may have gone on past it.
constexpr size_t kFarWords = 8;

using CanaryWords = std::array<uint64_t, kDeviceCanaryBytes / sizeof(uint64_t)>;

Tensor HostViewOf(CanaryWords& words) {
  int64_t size = sizeof(words);
  return Tensor::Wrap({words.data(), kCpu, 1, DataTypeOf<uint8_t>(), &size});
}

// The memory of one tensor, with its canaries.
struct GuardedMemory {
  Tensor CanariesAt(uint64_t offset) const {
    DLTensor view = whole.dl();
    int64_t size = kDeviceCanaryBytes;
    view.shape = &size;
    view.byte_offset = offset;
    return Tensor::Wrap(view);
  }
  Tensor before() const { return CanariesAt(0); }
  Tensor after() const { return CanariesAt(kDeviceCanaryBytes + tensor.byte_size()); }

  absl::Status Set() const {
    CanaryWords words;
    words.fill(pattern);
    FARCALL_RETURN_IF_ERROR(device->Copy(HostViewOf(words), before()));
    return device->Copy(HostViewOf(words), after());
  }

  Accelerator* device;
  Tensor whole;
  Tensor tensor;
  uint64_t pattern;
};

// Two drivers may give the same number, one as an address and one as a handle.
using GuardKey = std::pair<DLDeviceType, const void*>;

GuardKey KeyOf(const Tensor& tensor) { return {tensor.device().device_type, tensor.dl().data}; }

struct GuardTable {
  absl::Mutex mutex;
  std::map<GuardKey, std::weak_ptr<const GuardedMemory>> live ABSL_GUARDED_BY(mutex);
  std::set<GuardKey> fresh ABSL_GUARDED_BY(mutex);
  uint64_t made ABSL_GUARDED_BY(mutex) = 0;
};

GuardTable& TheGuardTable() {
  static auto* const table = new GuardTable;
  return *table;
}

void DeleteGuarded(const GuardedMemory* memory) {
  GuardTable& table = TheGuardTable();
  {
    const absl::MutexLock lock(&table.mutex);
    table.live.erase(KeyOf(memory->tensor));
    table.fresh.erase(KeyOf(memory->tensor));
  }
  delete memory;
}

absl::Status CheckCanariesOf(const GuardedMemory& memory, std::string_view function,
                             std::string_view name) {
  CanaryWords before;
  CanaryWords after;
  FARCALL_RETURN_IF_ERROR(memory.device->Copy(memory.before(), HostViewOf(before)));
  FARCALL_RETURN_IF_ERROR(memory.device->Copy(memory.after(), HostViewOf(after)));
  const auto is_intact = [&](std::span<const uint64_t> words) {
    return std::ranges::all_of(words, [&](uint64_t word) { return word == memory.pattern; });
  };
  if (is_intact(before) && is_intact(after)) return absl::OkStatus();
  const ipc::Damage damage = is_intact(before)  ? ipc::Damage::kAfter
                             : is_intact(after) ? ipc::Damage::kBefore
                                                : ipc::Damage::kBothSides;
  if (is_intact(std::span(before).first(kFarWords)) &&
      is_intact(std::span(after).last(kFarWords))) {
    FARCALL_RETURN_IF_ERROR(memory.Set());
  } else {
    AbandonAccelerators(WithContext(
        ipc::OverrunError(damage, "it", Cat(name, ", so far that other tensors may be damaged")),
        ToString(memory.tensor.device())));
  }
  return ipc::OverrunError(damage, function, name);
}

}  // namespace

absl::StatusOr<Tensor> AllocateGuarded(const wire::Layout& layout) {
  FARCALL_ASSIGN_OR_RETURN(Accelerator * device, FindAccelerator(layout.device));
  const auto size = static_cast<int64_t>(
      std::min<uint64_t>(layout.byte_size + 2 * kDeviceCanaryBytes, INT64_MAX));
  FARCALL_ASSIGN_OR_RETURN(Tensor whole, device->Allocate({size}, DataTypeOf<uint8_t>()));
  FARCALL_ASSIGN_OR_RETURN(Tensor tensor,
                           device->PartOf(whole, kDeviceCanaryBytes, layout.shape, layout.dtype));
  GuardTable& table = TheGuardTable();
  std::shared_ptr<const GuardedMemory> memory;
  {
    const absl::MutexLock lock(&table.mutex);
    memory.reset(
        new GuardedMemory{device, std::move(whole), tensor, ipc::CanaryPattern(++table.made)},
        DeleteGuarded);
    table.live[KeyOf(tensor)] = memory;
    table.fresh.insert(KeyOf(tensor));
  }
  FARCALL_RETURN_IF_ERROR(memory->Set());
  return Tensor::Wrap(tensor.dl(), std::const_pointer_cast<GuardedMemory>(memory));
}

absl::Status CheckDeviceGuards(std::string_view function, std::span<const Operand> operands) {
  std::vector<std::pair<std::shared_ptr<const GuardedMemory>, std::string>> watched;
  {
    GuardTable& table = TheGuardTable();
    const absl::MutexLock lock(&table.mutex);
    std::set<GuardKey> seen;
    const auto watch = [&](const GuardKey& key, const std::string& name)
                           ABSL_EXCLUSIVE_LOCKS_REQUIRED(table.mutex) {
                             const auto found = table.live.find(key);
                             if (found == table.live.end() || !seen.insert(key).second) return;
                             watched.emplace_back(found->second.lock(), name);
                           };
    for (const Operand& operand : operands) watch(KeyOf(operand.tensor), operand.name);
    for (const GuardKey& key : std::exchange(table.fresh, {})) {
      watch(key, "a tensor that it allocated");
    }
  }
  if (watched.empty()) return absl::OkStatus();
  FARCALL_RETURN_IF_ERROR(SynchronizeAccelerators());
  // Each is checked, so that none keeps damage that a later call would be blamed for.
  absl::Status status;
  for (const auto& [memory, name] : watched) {
    if (memory != nullptr) status.Update(CheckCanariesOf(*memory, function, name));
  }
  return status;
}

void ForgetNewTensors() {
  GuardTable& table = TheGuardTable();
  const absl::MutexLock lock(&table.mutex);
  table.fresh.clear();
}

}  // namespace farcall::server
