#include "server/linker/allocators.h"

#include <algorithm>
#include <span>

#include "server/linker/symbol_binding.h"

namespace farcall::server {
namespace {

constexpr std::string_view kMallocFunctions[] = {
    "malloc",   "free",           "calloc", "realloc", "reallocarray",      "aligned_alloc",
    "memalign", "posix_memalign", "valloc", "pvalloc", "malloc_usable_size"};

// These allocate what their caller frees, or free what it has allocated. Each is part of a name.
constexpr std::string_view kSwapMallocMemory[] = {"strdup",
                                                  "strndup",
                                                  "wcsdup",
                                                  "asprintf",
                                                  "getline",
                                                  "getdelim",
                                                  "memstream",
                                                  "scandir",
                                                  "realpath",
                                                  "canonicalize_file_name",
                                                  "getcwd",
                                                  "get_current_dir_name",
                                                  "tempnam",
                                                  "scanf",
                                                  "backtrace_symbols",
                                                  "argz_",
                                                  "envz_",
                                                  "__cxa_demangle",
                                                  "dlsym"};

// The parts of the C++ library that neither keep nor give out memory from `operator new`. The
// containers and exceptions need no others. Each is part of a mangled name.
constexpr std::string_view kSwapNoNewMemory[] = {"__throw_",
                                                 "__cxxabiv1",
                                                 "_ZSt9terminatev",
                                                 "_ZSt7nothrow",
                                                 "St9bad_alloc",
                                                 "St9exception",
                                                 "St8ios_base4Init",
                                                 "ios_base_library_init",
                                                 "_Rb_tree_",
                                                 "_List_node_base",
                                                 "_Prime_rehash_policy",
                                                 "_Hash_bytes",
                                                 "_ZNSt6chrono",
                                                 "__glibcxx_assert_fail",
                                                 "_ZGTt"};

bool HasAnyPart(std::string_view name, std::span<const std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return name.find(part) != std::string_view::npos; });
}

}  // namespace

Allocator AllocatorOf(std::string_view symbol) {
  if (std::ranges::count(kMallocFunctions, symbol) != 0) return Allocator::kMalloc;
  const std::string_view start = symbol.substr(0, 4);
  return start == "_Znw" || start == "_Zna" || start == "_Zdl" || start == "_Zda"
             ? Allocator::kNew
             : Allocator::kNone;
}

bool Replaces(const ElfFile& elf, Allocator allocator) {
  // Placement new, which is inline, allocates nothing.
  return std::ranges::any_of(elf.functions, [&](const std::string& name) {
    return AllocatorOf(name) == allocator && !name.ends_with(sizeof(size_t) == 8 ? "mPv" : "jPv") &&
           !name.ends_with("PvS_");
  });
}

std::string HowMemoryCrosses(const ElfFile& elf, Allocator allocator) {
  for (const ElfString& needed : elf.needed) {
    if (!IsRuntimeLibrary(needed.text)) return Cat("needs ", needed.text);
  }
  if (elf.soname.starts_with("lib")) return "is a library for others to link";
  for (const std::string& name : elf.undefined) {
    if (allocator == Allocator::kNew) {
      if (name.starts_with("_Z") && !HasAnyPart(name, kSwapNoNewMemory)) {
        return "uses the C++ library";
      }
    } else if (AllocatorOf(name) == allocator || HasAnyPart(name, kSwapMallocMemory)) {
      return Cat("uses ", name);
    }
  }
  return "";
}

}  // namespace farcall::server
