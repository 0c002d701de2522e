#include "server/gateway/state/arena.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "farcall/tensor.h"

namespace farcall::server {
namespace {

// The pool may keep this much while fresh pages are taken, which bounds what it adds to the peak.
constexpr uint64_t kPoolWhileGrowing = 32 << 20;
// The pool may keep this share of the budget at any time.
constexpr uint64_t kPoolShare = 8;

uint64_t RoundUp(uint64_t number, uint64_t unit) { return (number + unit - 1) / unit * unit; }

// A block of up to this size shares a mapping that is twice as long, and starts at a multiple of
// it.
constexpr uint64_t kWindowStep = (sizeof(void*) == 4 ? 4 : 32) << 20;
// The file has this much more room, for guard pages, which take no memory.
constexpr uint64_t kRoomForGuardPages = 256 << 20;

// A block with guard pages may start anywhere in this many bytes. It is a power of two.
constexpr uint64_t kRoomToScatter = 256 << 10;

// The least that lies in a block's extent on each side of its bytes.
uint64_t MarginOf(Spacing spacing) {
  return ipc::kCanaryBytes +
         (spacing == Spacing::kGuardPages ? ipc::kGuardPageBytes + getpagesize() : 0);
}

uint64_t ExtentLength(uint64_t size, Spacing spacing) {
  return RoundUp(size, internal::kAlignment) + 2 * MarginOf(spacing) +
         (spacing == Spacing::kGuardPages ? kRoomToScatter : 0);
}

// What a block takes of the budget.
uint64_t ChargeFor(uint64_t size) { return ExtentLength(size, Spacing::kCanaries); }

}  // namespace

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
  const uint64_t size = RoundUp(2 * budget.limit, getpagesize()) + kRoomForGuardPages;
  FARCALL_ASSIGN_OR_RETURN(Fd file, MakeSealedMemory("farcall-tensors", size));
  return std::make_shared<Arena>(budget, std::move(file), size);
}

Arena::Arena(MemoryBudget& budget, Fd file, uint64_t size)
    : budget_(budget), file_(std::move(file)) {
  AddGap({size, 0});
}

absl::StatusOr<std::shared_ptr<Arena::Block>> Arena::Allocate(uint64_t size, Spacing spacing) {
  const uint64_t charge = ChargeFor(std::min(size, budget_.limit));
  const uint64_t others = budget_.used.fetch_add(charge);
  absl::Cleanup refund = [&] { budget_.used -= charge; };
  const auto refuse = [&] {
    return Failure(ErrorKind::kOverQuota, "a tensor of ", size, " bytes does not fit: the server ",
                   "allows ", budget_.limit, " (--max-memory), and ", others, " are in use");
  };
  if (others + charge > budget_.limit) return refuse();

  const uint64_t length = ExtentLength(size, spacing);
  uint64_t start = 0;
  std::shared_ptr<char> mapped;
  if (const auto pooled = pool_.lower_bound({length, 0});
      pooled != pool_.end() && pooled->first.first == length) {
    start = pooled->first.second;
    mapped = std::move(pool_.extract(pooled).mapped());
    pool_bytes_ -= length;
  } else {
    const std::optional<uint64_t> gap = TakeFromGaps(length);
    if (!gap) return refuse();
    start = *gap;
    absl::StatusOr<std::shared_ptr<char>> fresh = MapExtent({length, start});
    if (!fresh.ok()) GiveBack({length, start});
    FARCALL_ASSIGN_OR_RETURN(mapped, std::move(fresh));
  }
  std::move(refund).Cancel();
  live_bytes_ += size;
  uint64_t lead = MarginOf(spacing);
  if (spacing == Spacing::kGuardPages) {
    lead += (places_() * internal::kAlignment - (start + lead)) % kRoomToScatter;
  }
  auto block = std::make_shared<Block>(shared_from_this(), start + lead, size, spacing, lead,
                                       std::shared_ptr<char>(mapped, mapped.get() + lead));
  block->guards().Set();
  return block;
}

void Arena::Scatter(uint64_t seed) {
  EmptyPool();
  places_.seed(seed);
}

std::optional<uint64_t> Arena::TakeFromGaps(uint64_t length) {
  if (pool_bytes_ > kPoolWhileGrowing || gaps_.lower_bound({length, 0}) == gaps_.end()) EmptyPool();
  const auto fit = gaps_.lower_bound({length, 0});
  if (fit == gaps_.end()) return std::nullopt;
  const auto [room, start] = *fit;
  RemoveGap({room, start});
  if (room > length) AddGap({room - length, start + length});
  if (start + length > reach_) reach_ = start + length;
  return start;
}

// The result points at the extent's start, and owns a mapping that covers it.
absl::StatusOr<std::shared_ptr<char>> Arena::MapExtent(Extent extent) {
  const auto [length, start] = extent;
  const uint64_t base = start / kWindowStep * kWindowStep;
  std::shared_ptr<char> mapping;
  if (length > kWindowStep) {
    FARCALL_ASSIGN_OR_RETURN(mapping, MapRange(base, start - base + length));
  } else if (mapping = windows_[base].lock(); mapping == nullptr) {
    FARCALL_ASSIGN_OR_RETURN(mapping, MapRange(base, 2 * kWindowStep));
    windows_[base] = mapping;
  }
  return std::shared_ptr<char>(mapping, mapping.get() + (start - base));
}

absl::StatusOr<std::shared_ptr<char>> Arena::MapRange(uint64_t start, uint64_t length) const {
  void* address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                       file_.get(), static_cast<off_t>(start));
  if (address == MAP_FAILED) return ErrnoFailure("cannot map a tensor's memory");
  madvise(address, length, MADV_DONTDUMP);
  return std::shared_ptr<char>(static_cast<char*>(address),
                               [length](char* mapped) { munmap(mapped, length); });
}

void Arena::Free(const Block& block) {
  const Extent extent = {ExtentLength(block.size, block.spacing), block.offset - block.lead};
  budget_.used -= ChargeFor(block.size);
  live_bytes_ -= block.size;
  if (pool_bytes_ + extent.first > budget_.limit / kPoolShare) return GiveBack(extent);
  pool_.emplace(extent, std::shared_ptr<char>(block.memory, block.data() - block.lead));
  pool_bytes_ += extent.first;
}

void Arena::EmptyPool() {
  for (const auto& [extent, mapped] : std::exchange(pool_, {})) GiveBack(extent);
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
