#include "server/worker/overrun_detector.h"

#include <utility>

namespace farcall::server {

ipc::Guards OverrunDetector::GuardsOf(uint64_t offset, uint64_t size) const {
  return {std::span(arena_ + offset, size), offset};
}

// Returns whether the block's canaries are intact.
bool OverrunDetector::Check(uint64_t offset, uint64_t size) {
  const Overrun found = {std::span(arena_ + offset, size), GuardsOf(offset, size).Check()};
  if (found.damage == ipc::Damage::kNone) return true;
  ++damaged_blocks_;
  const auto rank = [](const Overrun& one) { return std::pair(one.damage, one.tensor.data()); };
  if (!likeliest_ || rank(found) < rank(*likeliest_)) likeliest_ = found;
  return false;
}

void OverrunDetector::OnDropped(uint64_t offset) {
  if (const auto block = watched_.extract(offset)) Check(offset, block.mapped());
}

std::optional<Overrun> OverrunDetector::Finish() {
  std::optional<ipc::Guards> damaged;
  for (const auto& [offset, size] : watched_) {
    if (!Check(offset, size)) damaged = GuardsOf(offset, size);
  }
  watched_.clear();
  if (std::exchange(damaged_blocks_, 0) == 1 && damaged && damaged->IsContained()) damaged->Set();
  return std::exchange(likeliest_, std::nullopt);
}

}  // namespace farcall::server
