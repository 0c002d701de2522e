#include "server/linker/symbol_overrides.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "server/linker/dependencies.h"
#include "server/linker/symbol_binding.h"

namespace farcall::server {
namespace {

// The relocations that store a symbol's address: for calls, for other code, and in a variable.
#if defined(__x86_64__)
constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kCodeSlot = R_X86_64_GLOB_DAT;
constexpr uint32_t kDataSlot = R_X86_64_64;
#elif defined(__aarch64__)
constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kCodeSlot = R_AARCH64_GLOB_DAT;
constexpr uint32_t kDataSlot = R_AARCH64_ABS64;
#elif defined(__arm__)
constexpr uint32_t kCallSlot = R_ARM_JUMP_SLOT;
constexpr uint32_t kCodeSlot = R_ARM_GLOB_DAT;
constexpr uint32_t kDataSlot = R_ARM_ABS32;
#else
constexpr uint32_t kCallSlot = R_RISCV_JUMP_SLOT;
constexpr uint32_t kCodeSlot = R_RISCV_JUMP_SLOT;
constexpr uint32_t kDataSlot = R_RISCV_64;
#endif

#if defined(__arm__)
// Its addend was in the slot itself, so a variable that points into an object is left as it is.
using Relocation = Elf32_Rel;
constexpr std::pair kRelocationTags = {DT_REL, DT_RELSZ};
uint32_t TypeOf(const Relocation& row) { return ELF32_R_TYPE(row.r_info); }
uint32_t SymbolOf(const Relocation& row) { return ELF32_R_SYM(row.r_info); }
intptr_t AddendOf(const Relocation&) { return 0; }
#else
using Relocation = Elf64_Rela;
constexpr std::pair kRelocationTags = {DT_RELA, DT_RELASZ};
uint32_t TypeOf(const Relocation& row) { return ELF64_R_TYPE(row.r_info); }
uint32_t SymbolOf(const Relocation& row) { return ELF64_R_SYM(row.r_info); }
intptr_t AddendOf(const Relocation& row) { return row.r_addend; }
#endif

using NameSet = absl::flat_hash_set<std::string_view>;

// The linking tables of a loaded library, in its memory.
class LoadedTables {
 public:
  explicit LoadedTables(void* handle) { dlinfo(handle, RTLD_DI_LINKMAP, &map_); }

  template <typename T>
  T* At(uintptr_t offset) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the dynamic linker keeps it as an integer.
    return reinterpret_cast<T*>(map_->l_addr + offset);
  }
  const char* Text(size_t offset) const { return Table<char>(DT_STRTAB) + offset; }
  const ElfW(Sym) * symbols() const { return Table<ElfW(Sym)>(DT_SYMTAB); }

  std::vector<std::string> Needed() const {
    std::vector<std::string> names;
    for (const ElfW(Dyn)* row = map_->l_ld; row->d_tag != DT_NULL; ++row) {
      if (row->d_tag == DT_NEEDED) names.emplace_back(Text(row->d_un.d_val));
    }
    return names;
  }

  std::span<const Relocation> Relocations(int table_tag, int size_tag) const {
    return {Table<Relocation>(table_tag), Value(size_tag) / sizeof(Relocation)};
  }

 private:
  uintptr_t Value(int tag) const {
    const ElfW(Dyn)* row = map_->l_ld;
    while (row->d_tag != DT_NULL && row->d_tag != tag) ++row;
    return row->d_tag == tag ? row->d_un.d_val : 0;
  }

  // The dynamic linker turns these offsets into addresses, unless the section is read-only.
  template <typename T>
  const T* Table(int tag) const {
    const uintptr_t value = Value(tag);
    return At<const T>(value >= map_->l_addr ? value - map_->l_addr : value);
  }

  link_map* map_ = nullptr;
};

// The library and all that it needs but the runtime, in the order that they are searched.
std::vector<void*> SearchOrder(void* library) {
  std::vector<void*> order = {library};
  for (size_t i = 0; i < order.size(); ++i) {
    for (const std::string& name : LoadedTables(order[i]).Needed()) {
      void* const needed = IsRuntimeLibrary(name) ? nullptr : FindLoaded(name);
      if (needed != nullptr && std::ranges::count(order, needed) == 0) order.push_back(needed);
    }
  }
  return order;
}

// The dynamic linker makes most slots read-only when it has filled them.
bool MakeWritable(uintptr_t* word) {
  const size_t page = getpagesize();
  char* const start = reinterpret_cast<char*>(word) - reinterpret_cast<uintptr_t>(word) % page;
  return mprotect(start, page, PROT_READ | PROT_WRITE) == 0;
}

// Adds the slots of `library` for any of `names` that `module` would fill differently.
void FindSlots(void* library, const NameSet& names, void* module,
               std::vector<SymbolOverrides::Slot>& slots) {
  const LoadedTables tables(library);
  const ElfW(Sym)* const symbols = tables.symbols();
  const char* const strings = tables.Text(0);
  for (const std::span<const Relocation> rows :
       {tables.Relocations(kRelocationTags.first, kRelocationTags.second),
        tables.Relocations(DT_JMPREL, DT_PLTRELSZ)}) {
    for (const Relocation& row : rows) {
      const uint32_t type = TypeOf(row);
      if (type != kCallSlot && type != kCodeSlot && type != kDataSlot) continue;
      const ElfW(Sym)& symbol = symbols[SymbolOf(row)];
      const char* const name = strings + symbol.st_name;
      if (!names.contains(name)) continue;
      const auto address_in = [&](void* handle) {
        return reinterpret_cast<uintptr_t>(dlsym(handle, name)) + AddendOf(row);
      };
      auto* const word = tables.At<uintptr_t>(row.r_offset);
      // A variable may be unaligned, or have been given another value since.
      if (row.r_offset % sizeof(*word) != 0) continue;
      if (type == kDataSlot && *word != address_in(library)) continue;
      const uintptr_t replacement = address_in(module);
      if (*word != replacement && MakeWritable(word)) slots.push_back({word, *word, replacement});
    }
  }
}

// The library's own threads may be reading the word, or its code may have changed it.
void ReplaceWord(uintptr_t& word, uintptr_t from, uintptr_t to) {
  std::atomic_ref(word).compare_exchange_strong(from, to);
}

}  // namespace

SymbolOverrides::SymbolOverrides(void* module) {
  // The worker's own code must not come to run a module's.
  static const auto& workers = *new std::vector(SearchOrder(dlopen(nullptr, RTLD_LAZY)));
  const std::vector<void*> order = SearchOrder(module);
  NameSet earlier;
  for (void* const library : order) {
    if (std::ranges::count(workers, library) != 0) continue;
    if (!earlier.empty()) FindSlots(library, earlier, module, slots_);
    const SharedLibrary* const own = SharedLibrary::OfHandle(library);
    if (own == nullptr || library == order.back()) continue;
    for (const ElfSymbol& symbol : own->elf().symbols) {
      if (MayOverride(symbol)) earlier.insert(symbol.name);
    }
  }
}

void SymbolOverrides::Enter() {
  for (const Slot& slot : slots_) ReplaceWord(*slot.word, slot.original, slot.replacement);
}

void SymbolOverrides::Leave() {
  for (const Slot& slot : slots_) ReplaceWord(*slot.word, slot.replacement, slot.original);
}

}  // namespace farcall::server
