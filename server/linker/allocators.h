// Decides whether a library that defines `malloc` or `operator new` can use its own.
//
// A program's allocator also serves the C and C++ libraries, but a module's cannot, since those
// libraries hold memory of the worker's. A block that one allocator gave out must never reach the
// other. So a library keeps its allocator only if it swaps no memory with any other library.
#ifndef FARCALL_SERVER_LINKER_ALLOCATORS_H_
#define FARCALL_SERVER_LINKER_ALLOCATORS_H_

#include <string>
#include <string_view>

#include "server/linker/elf_file.h"

namespace farcall::server {

enum class Allocator {
  kNone,
  kMalloc,  // With `free`, `calloc` and the rest.
  kNew,     // Every form of `operator new` and `operator delete`.
};

// The allocator that a function of this name is part of.
Allocator AllocatorOf(std::string_view symbol);

// Whether the library replaces any function of `allocator`.
bool Replaces(const ElfFile& elf, Allocator allocator);

// Says how the library could swap memory of `allocator` with another, as in "uses strdup". It is
// empty if it could not.
std::string HowMemoryCrosses(const ElfFile& elf, Allocator allocator);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_ALLOCATORS_H_
