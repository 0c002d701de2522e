#include "server/linker/symbol_binding.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>

#include "server/linker/allocators.h"

namespace farcall::server {
namespace {

// glibc hides obsolete functions, such as `step`, from dlsym. A reference with no version still
// finds them, if they have the oldest version that the CPU has had.
#if defined(__x86_64__)
constexpr const char* kOldestGlibc = "GLIBC_2.2.5";
#elif defined(__aarch64__)
constexpr const char* kOldestGlibc = "GLIBC_2.17";
#elif defined(__riscv)
constexpr const char* kOldestGlibc = "GLIBC_2.27";
#else
constexpr const char* kOldestGlibc = "GLIBC_2.4";
#endif

bool IsAmong(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// What the dynamic linker would find before it looks at the library.
void* FindInWorker(const std::string& name) {
  void* found = dlsym(RTLD_DEFAULT, name.c_str());
  return found != nullptr ? found : dlvsym(RTLD_DEFAULT, name.c_str(), kOldestGlibc);
}

bool IsInRuntime(const void* address) {
  Dl_info file;
  return dladdr(address, &file) != 0 && IsRuntimeLibrary(file.dli_fname);
}

void* FindInDependencies(const ElfSymbol& symbol, std::span<void* const> dependencies) {
  if (symbol.type() == STT_TLS) return nullptr;  // It has no one address.
  for (void* dependency : dependencies) {
    void* found = dlsym(dependency, symbol.name.c_str());
    if (found != nullptr && !IsInRuntime(found)) return found;
  }
  return nullptr;
}

// Whether the name is the unwinder's, of which there must be one, or is the linker's or Farcall's.
bool IsNotTheUsers(std::string_view name) {
  constexpr std::string_view kNames[] = {"_init",  "_fini",       "_end",
                                         "_edata", "__bss_start", "farcall_host"};
  return name.starts_with("_Unwind_") || name.starts_with("__cxa_") || name.starts_with("__gxx_") ||
         name.starts_with("__dynamic_cast") || name.starts_with("farcall_export_") ||
         IsAmong(name, kNames);
}

// An inline function, a template, a vtable or a typeinfo, of which every definition is the same.
bool IsWeakCxx(const ElfSymbol& symbol) {
  return symbol.name.starts_with("_Z") && symbol.binding() != STB_GLOBAL;
}

// Whether the worker's definition, at `theirs`, is the same thing as the library's, so that the
// two must share it. A strong C++ symbol that the runtime has too comes from -static-libstdc++.
bool IsSharedDefinition(const ElfSymbol& symbol, const void* theirs) {
  return IsWeakCxx(symbol) || IsNotTheUsers(symbol.name) ||
         (symbol.name.starts_with("_Z") && IsInRuntime(theirs));
}

// Whether the library has an allocator of its own, and may use it. Tells the user if it may not.
bool KeepsAllocator(std::string_view name, const ElfFile& elf, Allocator allocator) {
  if (!Replaces(elf, allocator)) return false;
  // With -static-libstdc++, it has a copy of the C++ library, but shares the worker's.
  if (allocator == Allocator::kNew && elf.functions.contains("__gxx_personality_v0")) return false;
  const std::string how = HowMemoryCrosses(elf, allocator);
  if (how.empty()) return true;
  const std::string note =
      Cat("farcall: ", name, " replaces ", allocator == Allocator::kNew ? "operator new" : "malloc",
          ", but also ", how,
          elf.symbolic ? ", so it may free the worker's memory; if it crashes, link it without "
                         "-Bsymbolic\n"
                       : ", so it gets the worker's allocator in place of its own\n");
  std::fputs(note.c_str(), stderr);
  return false;
}

}  // namespace

bool IsRuntimeLibrary(std::string_view path) {
  constexpr std::string_view kNames[] = {"libc",    "libm",       "libmvec",  "libdl",
                                         "librt",   "libpthread", "libgcc_s", "libstdc++",
                                         "libasan", "libtsan",    "libubsan"};
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return file.starts_with("ld-linux") || IsAmong(file.substr(0, file.find(".so.")), kNames);
}

void BindAsInProgram(std::string_view name, const ElfFile& elf, std::span<void* const> dependencies,
                     ElfEditor& editor) {
  const bool keeps_malloc = KeepsAllocator(name, elf, Allocator::kMalloc);
  const bool keeps_new = KeepsAllocator(name, elf, Allocator::kNew);
  for (const ElfSymbol& symbol : elf.symbols) {
    if (symbol.defined() ? elf.symbolic : symbol.versioned || dependencies.empty()) continue;
    const void* theirs = FindInWorker(symbol.name);
    if (theirs == nullptr) continue;
    if (const Allocator allocator = AllocatorOf(symbol.name); allocator != Allocator::kNone) {
      const bool keeps = allocator == Allocator::kNew ? keeps_new : keeps_malloc;
      if (keeps && symbol.defined()) editor.BindLocally(symbol);
    } else if (IsSharedDefinition(symbol, theirs)) {
      // The worker's copy of a template would call the worker's allocator.
      if (keeps_new && IsWeakCxx(symbol) && elf.functions.contains(symbol.name)) {
        editor.BindLocally(symbol);
      }
    } else if (symbol.defined()) {
      editor.BindLocally(symbol);
    } else if (const void* found = FindInDependencies(symbol, dependencies);
               found != nullptr && found != theirs) {
      editor.BindTo(symbol, found);
    }
  }
}

bool MayOverride(const ElfSymbol& symbol) {
  return symbol.defined() && symbol.type() != STT_TLS && !IsWeakCxx(symbol) &&
         !IsNotTheUsers(symbol.name) && AllocatorOf(symbol.name) == Allocator::kNone;
}

void SeparateUniqueSymbols(const ElfFile& elf, std::span<void* const> dependencies,
                           ElfEditor& editor) {
  for (const ElfSymbol& symbol : elf.symbols) {
    if (!symbol.defined() || symbol.binding() != STB_GNU_UNIQUE) continue;
    const void* found = FindInDependencies(symbol, dependencies);
    found != nullptr ? editor.BindTo(symbol, found) : editor.Weaken(symbol);
  }
}

bool ClaimUniqueSymbols(const ElfFile& elf) {
  static auto& claimed = *new std::set<std::string>;
  bool all_new = true;
  for (const ElfSymbol& symbol : elf.symbols) {
    if (!symbol.defined() || symbol.binding() != STB_GNU_UNIQUE) continue;
    all_new &= claimed.insert(symbol.name).second;
  }
  return all_new;
}

}  // namespace farcall::server
