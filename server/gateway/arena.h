// The memory that the gateway shares with one worker, and its allocator.
#ifndef FARCALL_SERVER_GATEWAY_ARENA_H_
#define FARCALL_SERVER_GATEWAY_ARENA_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "common/posix/file.h"
#include "farcall/dtype.h"

namespace farcall::server {

// The tensor memory of all sessions together.
struct MemoryBudget {
  // Counts `size` bytes against an accelerator, for as long as the token lives.
  absl::StatusOr<std::shared_ptr<void>> ChargeTo(DLDevice device, uint64_t size);

  const uint64_t limit;
  const uint64_t device_limit = UINT64_MAX;  // Of each accelerator.
  std::atomic<uint64_t> used = 0;
  std::mutex mutex;
  std::map<std::string, uint64_t> used_by_device;
};

// A file in memory that nobody can resize, so no access to it can fault.
absl::StatusOr<Fd> MakeSealedMemory(const char* name, uint64_t size);

// One sparse file, which each side maps once, so a tensor is only an offset in it and outlives any
// worker. The bookkeeping is in the gateway's own memory. It is not thread-safe.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  // Spare bytes on each side of a block. A checked run puts canaries there.
  static constexpr uint64_t kGuardSize = 64;

  // `size` bytes, aligned to 64. Destroying it frees them.
  struct Block {
    Block(std::shared_ptr<Arena> arena, uint64_t offset, uint64_t size)
        : arena(std::move(arena)), offset(offset), size(size) {}
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block() { arena->Free(*this); }

    char* data() const { return arena->mapping_.data() + offset; }

    const std::shared_ptr<Arena> arena;
    const uint64_t offset;
    const uint64_t size;
  };

  // `budget` must outlive the arena.
  static absl::StatusOr<std::shared_ptr<Arena>> Create(MemoryBudget& budget);
  Arena(MemoryBudget& budget, Fd file, Mapping mapping);

  absl::StatusOr<std::shared_ptr<Block>> Allocate(uint64_t size);

  const Fd& file() const { return file_; }
  MemoryBudget& budget() const { return budget_; }
  uint64_t live_bytes() const { return live_bytes_; }
  // No block has ever lain past this offset. Any thread may ask.
  uint64_t reach() const { return reach_; }

 private:
  using Extent = std::pair<uint64_t, uint64_t>;  // Its length, and its start.

  void Free(const Block& block);
  void EmptyPool();
  void GiveBack(Extent extent);
  void AddGap(Extent gap);
  void RemoveGap(Extent gap);

  MemoryBudget& budget_;
  const Fd file_;
  const Mapping mapping_;
  uint64_t live_bytes_ = 0;
  std::atomic<uint64_t> reach_ = 0;
  // Freed extents that keep their pages. Copying into touched pages is several times faster.
  std::set<Extent> pool_;
  uint64_t pool_bytes_ = 0;
  // Extents without pages, in two orders.
  std::set<Extent> gaps_;
  std::map<uint64_t, uint64_t> gap_lengths_by_start_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_ARENA_H_
