#include "server/gateway/arena.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "farcall/tensor.h"

namespace farcall::server {
namespace {

// The pool may keep this much while fresh pages are taken, which bounds what it adds to the peak.
constexpr uint64_t kPoolWhileGrowing = 32 << 20;
// The pool may keep this share of the budget at any time.
constexpr uint64_t kPoolShare = 8;

uint64_t RoundUp(uint64_t number, uint64_t unit) { return (number + unit - 1) / unit * unit; }

uint64_t WithGuards(uint64_t size) {
  return RoundUp(size, internal::kAlignment) + 2 * Arena::kGuardSize;
}

}  // namespace

absl::StatusOr<std::shared_ptr<void>> MemoryBudget::ChargeTo(DLDevice device, uint64_t size) {
  const std::string name = ToString(device);
  const std::lock_guard lock(mutex);
  const uint64_t others = used_by_device.contains(name) ? used_by_device[name] : 0;
  if (size > device_limit - others) {
    return Failure(ErrorKind::kOverQuota, "a tensor of ", size, " bytes does not fit on ", name,
                   ": the server allows ", device_limit, " (--max-device-memory), and ", others,
                   " are in use");
  }
  used_by_device[name] += size;
  return std::shared_ptr<void>(nullptr, [this, name, size](void*) {
    const std::lock_guard releasing(mutex);
    used_by_device[name] -= size;
    if (used_by_device[name] == 0) used_by_device.erase(name);
  });
}

absl::StatusOr<Fd> MakeSealedMemory(const char* name, uint64_t size) {
  Fd file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoFailure("cannot make shared memory");
  }
  return file;
}

absl::StatusOr<std::shared_ptr<Arena>> Arena::Create(MemoryBudget& budget) {
  // Twice the budget, so that gaps between live blocks seldom turn a fitting tensor away.
  const uint64_t size = RoundUp(2 * budget.limit, getpagesize());
  FARCALL_ASSIGN_OR_RETURN(Fd file, MakeSealedMemory("farcall-tensors", size));
  FARCALL_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Shared(file, size));
  madvise(mapping.data(), size, MADV_DONTDUMP);
  return std::make_shared<Arena>(budget, std::move(file), std::move(mapping));
}

Arena::Arena(MemoryBudget& budget, Fd file, Mapping mapping)
    : budget_(budget), file_(std::move(file)), mapping_(std::move(mapping)) {
  AddGap({mapping_.size(), 0});
}

absl::StatusOr<std::shared_ptr<Arena::Block>> Arena::Allocate(uint64_t size) {
  const uint64_t length = WithGuards(std::min(size, budget_.limit));
  const auto refuse = [&] {
    const uint64_t others = budget_.used -= length;
    return Failure(ErrorKind::kOverQuota, "a tensor of ", size, " bytes does not fit: the server ",
                   "allows ", budget_.limit, " (--max-memory), and ", others, " are in use");
  };
  const uint64_t used = budget_.used += length;
  if (used > budget_.limit) return refuse();

  uint64_t start = 0;
  if (const auto pooled = pool_.lower_bound({length, 0});
      pooled != pool_.end() && pooled->first == length) {
    start = pool_.extract(pooled).value().second;
    pool_bytes_ -= length;
  } else {
    if (pool_bytes_ > kPoolWhileGrowing || gaps_.lower_bound({length, 0}) == gaps_.end()) {
      EmptyPool();
    }
    const auto fit = gaps_.lower_bound({length, 0});
    if (fit == gaps_.end()) return refuse();
    const Extent gap = *fit;
    RemoveGap(gap);
    if (gap.first > length) AddGap({gap.first - length, gap.second + length});
    start = gap.second;
    if (start + length > reach_) reach_ = start + length;
  }
  live_bytes_ += size;
  return std::make_shared<Block>(shared_from_this(), start + kGuardSize, size);
}

void Arena::Free(const Block& block) {
  const Extent extent = {WithGuards(block.size), block.offset - kGuardSize};
  budget_.used -= extent.first;
  live_bytes_ -= block.size;
  if (pool_bytes_ + extent.first > budget_.limit / kPoolShare) return GiveBack(extent);
  pool_.insert(extent);
  pool_bytes_ += extent.first;
}

void Arena::EmptyPool() {
  for (const Extent& extent : std::exchange(pool_, {})) GiveBack(extent);
  pool_bytes_ = 0;
}

// Joins the extent to the gaps beside it, and frees the pages of it that no block now touches.
void Arena::GiveBack(Extent extent) {
  uint64_t start = extent.second;
  uint64_t end = start + extent.first;
  if (const auto next = gap_lengths_by_start_.find(end); next != gap_lengths_by_start_.end()) {
    end += next->second;
    RemoveGap({next->second, next->first});
  }
  if (auto before = gap_lengths_by_start_.lower_bound(start);
      before != gap_lengths_by_start_.begin() &&
      (--before, before->first + before->second == start)) {
    start = before->first;
    RemoveGap({before->second, start});
  }
  AddGap({end - start, start});

  const uint64_t page = getpagesize();
  const uint64_t first = std::max(RoundUp(start, page), extent.second / page * page);
  const uint64_t last = std::min(end / page * page, RoundUp(extent.second + extent.first, page));
  if (first < last) {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(first),
              static_cast<off_t>(last - first));
  }
}

void Arena::AddGap(Extent gap) {
  gaps_.insert(gap);
  gap_lengths_by_start_.emplace(gap.second, gap.first);
}

void Arena::RemoveGap(Extent gap) {
  gaps_.erase(gap);
  gap_lengths_by_start_.erase(gap.second);
}

}  // namespace farcall::server
