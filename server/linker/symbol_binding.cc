#include "server/linker/symbol_binding.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <set>
#include <string>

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

constexpr std::string_view kAllocators[] = {
    "malloc",   "free",           "calloc", "realloc", "reallocarray",      "aligned_alloc",
    "memalign", "posix_memalign", "valloc", "pvalloc", "malloc_usable_size"};
// The C library allocates what these return, and their caller frees it.
constexpr std::string_view kReturnMemory[] = {
    "strdup",         "strndup",         "wcsdup",  "asprintf", "vasprintf",
    "__asprintf_chk", "__vasprintf_chk", "getline", "getdelim", "__getdelim",
    "open_memstream", "scandir",         "realpath"};

bool IsAmong(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool IsNewOrDelete(std::string_view name) {
  return name.starts_with("_Znw") || name.starts_with("_Zna") || name.starts_with("_Zdl") ||
         name.starts_with("_Zda");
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

// Whether the worker's definition, at `theirs`, is the same thing as the library's, so that the
// two must share it.
bool IsSharedDefinition(const ElfSymbol& symbol, const void* theirs) {
  const std::string_view name = symbol.name;
  if (IsNewOrDelete(name)) return false;
  // A weak C++ symbol is an inline function, a template, a vtable or a typeinfo. A strong one that
  // the runtime has too comes from -static-libstdc++.
  if (name.starts_with("_Z")) return symbol.binding() != STB_GLOBAL || IsInRuntime(theirs);
  // There must be one unwinder. The rest are the linker's, or the worker sets them.
  constexpr std::string_view kNotTheUsers[] = {"_init",  "_fini",       "_end",
                                               "_edata", "__bss_start", "farcall_host"};
  return name.starts_with("_Unwind_") || name.starts_with("__cxa_") || name.starts_with("__gxx_") ||
         name.starts_with("__dynamic_cast") || IsAmong(name, kNotTheUsers);
}

// A program's allocator also serves the C and C++ libraries, but a module's cannot. So a module
// that defines `free` may be given memory that is not its own. This finds what would give it.
std::optional<std::string> FindForeignMemory(const ElfFile& elf) {
  const bool frees = elf.functions.contains("free");
  const bool deletes = std::ranges::any_of(elf.symbols, [](const ElfSymbol& symbol) {
    return symbol.defined() && symbol.binding() == STB_GLOBAL && symbol.name.starts_with("_Zdl");
  });
  for (const std::string& name : elf.undefined) {
    if (frees && IsAmong(name, kReturnMemory)) return name;
    if (deletes && name.starts_with("_ZNSt7__cxx1112basic_string")) return "std::string";
  }
  return std::nullopt;
}

}  // namespace

bool IsRuntimeLibrary(std::string_view path) {
  constexpr std::string_view kNames[] = {"libc",    "libm",       "libmvec",  "libdl",
                                         "librt",   "libpthread", "libgcc_s", "libstdc++",
                                         "libasan", "libtsan",    "libubsan"};
  const std::string_view file = path.substr(path.rfind('/') + 1);
  return file.starts_with("ld-linux") || IsAmong(file.substr(0, file.find(".so.")), kNames);
}

absl::Status BindAsInProgram(std::string_view name, const ElfFile& elf,
                             std::span<void* const> dependencies, ElfEditor& editor) {
  const std::optional<std::string> foreign_memory = FindForeignMemory(elf);
  if (foreign_memory) {
    const std::string conflict = Cat(name, " replaces the allocator, but also uses ",
                                     *foreign_memory, ", which allocates with the worker's");
    if (elf.symbolic) {
      return Failure(ErrorKind::kBadModule, conflict,
                     "; give the allocator's functions other names");
    }
    std::fprintf(stderr, "farcall: %s, so all of its code uses that one\n", conflict.c_str());
  }
  for (const ElfSymbol& symbol : elf.symbols) {
    if (symbol.defined() ? elf.symbolic : symbol.versioned || dependencies.empty()) continue;
    const void* theirs = FindInWorker(symbol.name);
    if (theirs == nullptr || IsSharedDefinition(symbol, theirs)) continue;
    const bool allocates = IsAmong(symbol.name, kAllocators) || IsNewOrDelete(symbol.name);
    if (symbol.defined()) {
      if (!allocates || !foreign_memory) editor.BindLocally(symbol);
    } else if (const void* found = allocates ? nullptr : FindInDependencies(symbol, dependencies);
               found != nullptr && found != theirs) {
      editor.BindTo(symbol, found);
    }
  }
  return absl::OkStatus();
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
