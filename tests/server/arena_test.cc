#include "server/gateway/state/arena.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace farcall::server {
namespace {

constexpr uint64_t kMib = 1 << 20;

uint64_t ResidentBytes(const Arena& arena) {
  struct stat about = {};
  fstat(arena.file().get(), &about);
  return about.st_blocks * 512;
}

TEST(Arena, RandomBlocksKeepTheirContentsAndAllSpaceComesBack) {
  MemoryBudget budget = {16 * kMib};
  const std::shared_ptr<Arena> arena = *Arena::Create(budget);
  std::vector<std::shared_ptr<Arena::Block>> blocks(64);
  std::mt19937 random(1);
  for (int step = 0; step < 5000; ++step) {
    const size_t slot = random() % blocks.size();
    const auto mark = static_cast<char>(slot + 1);
    if (const Arena::Block* old = blocks[slot].get()) {
      const std::string_view bytes(old->data(), old->size);
      ASSERT_EQ(bytes.find_first_not_of(mark), std::string_view::npos) << "step " << step;
      ASSERT_EQ(old->guards().Check(), ipc::Damage::kNone) << "step " << step;
    }
    blocks[slot] =
        *arena->Allocate(random() % (1U << random() % 18), static_cast<Spacing>(random() % 2));
    const Arena::Block& made = *blocks[slot];
    ASSERT_EQ(reinterpret_cast<uintptr_t>(made.data()) % 64, 0);
    std::memset(made.data(), mark, made.size);
  }
  blocks.clear();
  EXPECT_EQ(budget.used, 0);
  EXPECT_TRUE(arena->Allocate(budget.limit - 2 * ipc::kCanaryBytes).ok());
}

TEST(Arena, AFreedBlockServesAgainButDoesNotAddToThePeak) {
  MemoryBudget budget = {1024 * kMib};
  const std::shared_ptr<Arena> arena = *Arena::Create(budget);
  const auto touch = [&](uint64_t size) {
    const std::shared_ptr<Arena::Block> block = *arena->Allocate(size);
    std::memset(block->data(), 1, size);
    return block->offset;
  };
  EXPECT_EQ(touch(64 * kMib), touch(64 * kMib));
  EXPECT_GE(ResidentBytes(*arena), 64 * kMib);
  touch(40 * kMib);
  EXPECT_LT(ResidentBytes(*arena), 44 * kMib);
}

TEST(Arena, AWorkerCannotShrinkIt) {
  MemoryBudget budget = {kMib};
  EXPECT_NE(ftruncate((*Arena::Create(budget))->file().get(), 0), 0);
}

}  // namespace
}  // namespace farcall::server
