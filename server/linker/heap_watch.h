// Tells when the memory that a library's constructors allocated has changed, such as the elements
// of a global std::vector.
//
// It watches the blocks that the library's variables lead to, directly or through each other, and
// takes any word that looks like a pointer into one for a pointer. Memory that a call allocates
// needs no watch: to keep it, the call must change something that is watched.
#ifndef FARCALL_SERVER_LINKER_HEAP_WATCH_H_
#define FARCALL_SERVER_LINKER_HEAP_WATCH_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/call/module_context.h"
#include "server/linker/allocation_log.h"

namespace farcall::server {

// A VariableWatch owns it. Only the worker's main thread may use it.
class HeapWatch {
 public:
  struct Roots {
    std::vector<std::span<const char>> variables;  // Each is aligned as a pointer is.
    absl::FunctionRef<bool(const char* place)> is_ignored;
    bool may_map_memory;  // Whether the library calls mmap.
  };

  // Watches nothing.
  HeapWatch() = default;
  HeapWatch(const AllocationLog& log, const Roots& roots);

  // If there is more memory than is worth comparing, it is at least kPossible every time.
  Change Poll();

 private:
  struct Block {
    const char* memory;
    std::vector<char> copy;
    // The word that led here, what it held, and the block that it is in unless it is a variable.
    const char* pointer;
    uintptr_t address;
    std::optional<size_t> parent;
    bool is_dropped = false;
  };
  struct Search {
    const AllocationLog& log;
    const Roots& roots;
    std::set<uintptr_t> found;
    size_t bytes = 0;
  };

  void Follow(std::span<const char> memory, std::optional<size_t> parent, Search& search);

  std::vector<Block> blocks_;  // Each comes after its parent.
  bool is_partial_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_HEAP_WATCH_H_
