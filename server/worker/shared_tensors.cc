#include "server/worker/shared_tensors.h"

#include <algorithm>

#include "common/value/elements.h"

namespace farcall::server {
namespace {

// Its address tells a tensor that Borrow made.
constexpr char kSharedTensorKey[] = "farcall.Tensor";

// Enough for the temporaries of one call, and little enough not to matter to the quota.
constexpr size_t kMostBlocksKept = 16;
constexpr uint64_t kMostBytesKept = 256 << 20;

}  // namespace

Tensor SharedTensors::Borrow(uint64_t offset, const wire::Layout& layout) {
  const Block block = {offset, layout.byte_size};
  const std::shared_ptr<void> loan(nullptr, [this, block](void*) {
    const PlainLock lock(&mutex_);
    detector_.OnDropped(block.offset);
    dropped_.push_back(block);
  });
  Tensor tensor = Tensor::Wrap(layout.View(arena_ + offset), loan);
  tensor.get()->type_key = kSharedTensorKey;
  return tensor;
}

absl::StatusOr<Tensor> SharedTensors::Allocate(const wire::Layout& layout) {
  FARCALL_ASSIGN_OR_RETURN(const uint64_t offset, FindRoom(layout.byte_size));
  Tensor tensor = Borrow(offset, layout);
  if (timing()) return tensor;
  ipc::Guards(BytesOf(tensor), offset).Set();  // The block's last tensor may have been overrun.
  FARCALL_RETURN_IF_ERROR(Watch(tensor));
  return tensor;
}

absl::StatusOr<uint64_t> SharedTensors::FindRoom(uint64_t size) {
  if (const std::optional<uint64_t> offset = Reuse(size)) return *offset;
  ipc::Answer need;
  need.mutable_need()->set_bytes(size);
  if (HoldsTooMuch()) ReportDropped(need);
  FARCALL_ASSIGN_OR_RETURN(const ipc::Grant grant, gateway_.Ask(need));
  return grant.offset();
}

absl::Status SharedTensors::Watch(const Tensor& tensor) {
  const uint64_t offset = OffsetOf(tensor);
  if (ipc::Guards(BytesOf(tensor), offset).Check() != ipc::Damage::kNone) {
    return ipc::DamagedTensorError(internal::DescribeTensor(tensor.dl()));
  }
  const PlainLock lock(&mutex_);
  detector_.Watch(offset, tensor.byte_size());
  watching_.store(true, std::memory_order_relaxed);
  return absl::OkStatus();
}

std::optional<Overrun> SharedTensors::FindOverrun() {
  if (!watching_.load(std::memory_order_relaxed)) return std::nullopt;
  const PlainLock lock(&mutex_);
  watching_.store(false, std::memory_order_relaxed);
  return detector_.Finish();
}

absl::StatusOr<Tensor> SharedTensors::Share(const Tensor& tensor) {
  if (tensor.get()->type_key == +kSharedTensorKey) return tensor;
  FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout,
                           wire::Layout::Of(tensor.shape(), tensor.dtype(), kCpu));
  FARCALL_ASSIGN_OR_RETURN(Tensor copy, Allocate(layout));
  CopyElements(tensor, copy);
  return copy;
}

uint64_t SharedTensors::OffsetOf(const Tensor& tensor) const {
  return static_cast<const char*>(tensor.dl().data) - arena_;
}

void SharedTensors::ReportDropped(ipc::Answer& answer) {
  const PlainLock lock(&mutex_);
  for (const Block& block : dropped_) answer.add_dropped(block.offset);
  dropped_.clear();
}

std::optional<uint64_t> SharedTensors::Reuse(uint64_t size) {
  const PlainLock lock(&mutex_);
  const auto fit = std::find_if(dropped_.rbegin(), dropped_.rend(),
                                [&](const Block& block) { return block.size == size; });
  if (fit == dropped_.rend()) return std::nullopt;
  const uint64_t offset = std::exchange(*fit, dropped_.back()).offset;
  dropped_.pop_back();
  return offset;
}

bool SharedTensors::HoldsTooMuch() {
  const PlainLock lock(&mutex_);
  uint64_t bytes = 0;
  for (const Block& block : dropped_) bytes += block.size;
  return dropped_.size() > kMostBlocksKept || bytes > kMostBytesKept;
}

}  // namespace farcall::server
