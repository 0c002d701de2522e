#include "server/linker/heap_watch.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace farcall::server {
namespace {

constexpr size_t kMostHeapBytes = 64 << 10;
// Going to a block takes as long as comparing about this much.
constexpr size_t kBytesPerBlock = 32;

// A sanitizer would object to reading the gaps between variables.
__attribute__((no_sanitize("address", "thread"))) uintptr_t WordAt(const char* place) {
  using AnyAddress = uintptr_t __attribute__((may_alias));
  return *reinterpret_cast<const AnyAddress*>(place);
}

char* AsPointer(uintptr_t address) {
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Memory between the program's variables and its break can be read even after it has been freed.
bool IsBelowBreak(uintptr_t address, size_t size) {
  return address > reinterpret_cast<uintptr_t>(&kMostHeapBytes) &&
         address + size <= reinterpret_cast<uintptr_t>(sbrk(0));
}

bool LooksLikeResultOfMmap(uintptr_t address) {
  unsigned char is_resident = 0;
  Dl_info library;
  return address != 0 && address % getpagesize() == 0 &&
         mincore(AsPointer(address), 1, &is_resident) == 0 &&
         dladdr(AsPointer(address), &library) == 0;
}

}  // namespace

HeapWatch::HeapWatch(const AllocationLog& log, const Roots& roots)
    : is_partial_(log.has_overflowed()) {
  Search search = {log, roots};
  for (const std::span<const char> variables : roots.variables) {
    Follow(variables, std::nullopt, search);
  }
  for (size_t i = 0; i < blocks_.size(); ++i) {
    Follow({blocks_[i].memory, blocks_[i].copy.size()}, i, search);
  }
}

void HeapWatch::Follow(std::span<const char> memory, std::optional<size_t> parent, Search& search) {
  const std::map<uintptr_t, size_t>& logged = search.log.blocks();
  for (size_t at = 0; at + sizeof(uintptr_t) <= memory.size(); at += sizeof(uintptr_t)) {
    const char* pointer = &memory[at];
    const uintptr_t address = WordAt(pointer);
    if (address == 0) continue;
    auto block = logged.upper_bound(address);
    if (block != logged.begin()) --block;
    if (block == logged.end() || address - block->first >= block->second) {
      is_partial_ = is_partial_ || (search.roots.may_map_memory && LooksLikeResultOfMmap(address));
      continue;
    }
    const auto [begin, size] = *block;
    if (search.roots.is_ignored(pointer) || !search.found.insert(begin).second) continue;
    if (search.bytes + size > kMostHeapBytes || !IsBelowBreak(begin, size)) {
      is_partial_ = true;
      continue;
    }
    search.bytes += size + kBytesPerBlock;
    const char* contents = AsPointer(begin);
    blocks_.push_back({contents, {contents, contents + size}, pointer, address, parent});
  }
}

Change HeapWatch::Poll() {
  Change change = is_partial_ ? Change::kPossible : Change::kNone;
  for (Block& block : blocks_) {
    if (block.is_dropped) continue;
    const size_t size = block.copy.size();
    // It may have been freed, and be somebody else's now.
    block.is_dropped = (block.parent && blocks_[*block.parent].is_dropped) ||
                       WordAt(block.pointer) != block.address ||
                       !IsBelowBreak(reinterpret_cast<uintptr_t>(block.memory), size);
    if (block.is_dropped) {
      change = Change::kCertain;
    } else if (std::memcmp(block.memory, block.copy.data(), size) != 0) {
      std::copy_n(block.memory, size, block.copy.begin());
      change = Change::kCertain;
    }
  }
  return change;
}

}  // namespace farcall::server
