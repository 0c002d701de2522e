// The memory that the gateway shares with one worker, and its allocator.
#ifndef FARCALL_SERVER_GATEWAY_STATE_ARENA_H_
#define FARCALL_SERVER_GATEWAY_STATE_ARENA_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <utility>

#include "common/posix/file.h"
#include "server/gateway/limits/memory_budget.h"
#include "server/ipc/guards.h"

namespace farcall::server {

// A file in memory that nobody can resize, so no access to it can fault.
absl::StatusOr<Fd> MakeSealedMemory(const char* name, uint64_t size);

// Whether a block leaves room for the guard pages of ipc/guards.h.
enum class Spacing { kCanaries, kGuardPages };

// One sparse file holds all of a session's tensors, so a tensor is only an offset in it and
// outlives any worker. The worker maps the whole file. The gateway maps only the parts in use,
// because on a board with 39 address bits a few dozen whole files would fill its address space. The
// bookkeeping is in the gateway's own memory, out of a function's reach.
//
// Its blocks share ownership of it. It is for one thread, except for reach() and file().
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  // `size` bytes, aligned to 64, with canaries on both sides. Destroying it frees them.
  struct Block {
    Block(std::shared_ptr<Arena> arena, uint64_t offset, uint64_t size, Spacing spacing,
          uint64_t lead, std::shared_ptr<char> memory)
        : arena(std::move(arena)),
          offset(offset),
          size(size),
          spacing(spacing),
          lead(lead),
          memory(std::move(memory)) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block() { arena->Free(*this); }

    char* data() const { return memory.get(); }
    ipc::Guards guards() const {
      return {std::span(data(), size), offset, spacing == Spacing::kGuardPages};
    }

    const std::shared_ptr<Arena> arena;
    const uint64_t offset;
    const uint64_t size;
    const Spacing spacing;
    const uint64_t lead;                 // How much of its extent comes before `offset`.
    const std::shared_ptr<char> memory;  // Keeps that part of the file mapped.
  };

  // `budget` must outlive the arena.
  static absl::StatusOr<std::shared_ptr<Arena>> Create(MemoryBudget& budget);
  Arena(MemoryBudget& budget, Fd file, uint64_t size);

  // The block holds whatever was there before.
  absl::StatusOr<std::shared_ptr<Block>> Allocate(uint64_t size,
                                                  Spacing spacing = Spacing::kCanaries);

  // Each block with guard pages starts at a random address. From now on the low bits of those
  // follow from `seed`, and the blocks get new pages.
  void Scatter(uint64_t seed);

  const Fd& file() const { return file_; }
  MemoryBudget& budget() const { return budget_; }
  uint64_t live_bytes() const { return live_bytes_; }
  // No block has ever lain past this offset. Any thread may ask.
  const std::atomic<uint64_t>& reach() const { return reach_; }

 private:
  using Extent = std::pair<uint64_t, uint64_t>;  // Its length, and its start.

  std::optional<uint64_t> TakeFromGaps(uint64_t length);
  absl::StatusOr<std::shared_ptr<char>> MapExtent(Extent extent);
  absl::StatusOr<std::shared_ptr<char>> MapRange(uint64_t start, uint64_t length) const;
  void Free(const Block& block);
  void EmptyPool();
  void GiveBack(Extent extent);
  void AddGap(Extent gap);
  void RemoveGap(Extent gap);

  MemoryBudget& budget_;
  const Fd file_;
  // The mappings that small blocks share, by their start.
  std::map<uint64_t, std::weak_ptr<char>> windows_;
  uint64_t live_bytes_ = 0;
  std::mt19937_64 places_;
  std::atomic<uint64_t> reach_ = 0;
  // Freed extents that keep their pages and their mapping. Copying into touched pages is several
  // times faster.
  std::map<Extent, std::shared_ptr<char>> pool_;
  uint64_t pool_bytes_ = 0;
  // Extents without pages, in two orders.
  std::set<Extent> gaps_;
  std::map<uint64_t, uint64_t> gap_lengths_by_start_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_STATE_ARENA_H_
