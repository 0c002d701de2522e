#include "client/prototypes/debug_info.h"

#include <dwarf.h>

#include "client/compile/object_cache.h"
#include "client/prototypes/dwarf_types.h"
#include "common/wire/sha256.h"

namespace farcall::prototypes {
namespace {

// Reading less than this takes no longer than a look in the cache.
constexpr uint64_t kLeastCachedBytes = 256 << 10;

// The older way to compress renames the section.
Elf_Scn* InfoSection(const ElfImage& image) {
  Elf_Scn* section = image.Section(".debug_info");
  return section != nullptr ? section : image.Section(".zdebug_info");
}

std::string SymbolOf(Dwarf_Die* function) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* text = dwarf_formstring(dwarf_attr_integrate(function, name, &attribute)))
      return text;
  }
  return "";
}

}  // namespace

DebugInfo::DebugInfo(const ElfImage& library, const std::filesystem::path& path, std::string name)
    : name_(std::move(name)), image_(&library) {
  if (InfoSection(library) == nullptr) {
    separate_ = library.OpenDebugFile(path);
    image_ = separate_ != nullptr && InfoSection(*separate_) != nullptr ? separate_.get() : nullptr;
  }
}

template <typename Body>
auto DebugInfo::Ask(Body body) -> decltype(body()) {
  if (image_ == nullptr) return {};
  try {
    if (dwarf_ == nullptr) dwarf_ = dwarf_begin_elf(image_->elf(), DWARF_C_READ, nullptr);
    if (dwarf_ == nullptr) ThrowDamage();
    return body();
  } catch (const Error& error) {
    throw Error(
        ErrorKind::kBadModule,
        Cat("the debug information of ", name_, " is damaged or cannot be read (", error.what(),
            "); build it again, or strip it and give its header or a signature"));
  }
}

// Clang writes no table of addresses, so each unit may have to be asked.
std::optional<Dwarf_Die> DebugInfo::UnitAt(uint64_t address) {
  Dwarf_Die unit;
  if (dwarf_addrdie(dwarf_, address, &unit) != nullptr) return unit;
  for (Dwarf_CU* next = nullptr;;) {
    const int status = dwarf_get_units(dwarf_, next, &next, nullptr, nullptr, &unit, nullptr);
    if (status > 0) return std::nullopt;
    if (status < 0 || unit.addr == nullptr) ThrowDamage();
    const int has = dwarf_haspc(&unit, address);
    if (has < 0) ThrowDamage();
    if (has > 0) return unit;
  }
}

const DebugInfo::UnitIndex& DebugInfo::IndexOf(Dwarf_Die unit) {
  const auto [entry, is_new] = indexes_.try_emplace(unit.addr);
  if (!is_new) return entry->second;
  uint8_t kind = 0;
  Dwarf_Die split = {};
  dwarf_cu_info(unit.cu, nullptr, &kind, nullptr, &split, nullptr, nullptr, nullptr);
  if (kind == DW_UT_skeleton && split.addr != nullptr) unit = split;
  const auto add = [](Dwarf_Die* function, void* into) -> int {
    UnitIndex& index = *static_cast<UnitIndex*>(into);
    if (dwarf_hasattr_integrate(function, DW_AT_external) != 0)
      index.by_name.emplace(SymbolOf(function), *function);
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;) {
      index.by_address.emplace(start, *function);
    }
    return DWARF_CB_OK;
  };
  if (kind == DW_UT_skeleton && split.addr == nullptr) return entry->second;  // Its .dwo is gone.
  const int tag = dwarf_tag(&unit);
  if (tag != DW_TAG_compile_unit && tag != DW_TAG_partial_unit) ThrowDamage("a unit has no start");
  if (dwarf_getfuncs(&unit, add, &entry->second, 0) < 0) ThrowDamage();
  return entry->second;
}

std::optional<Dwarf_Die> DebugInfo::EntryInAnyUnit(std::string_view symbol) {
  Dwarf_Die unit;
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(dwarf_, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_tag(&unit) != DW_TAG_compile_unit) continue;
    const UnitIndex& index = IndexOf(unit);
    if (const auto named = index.by_name.find(symbol); named != index.by_name.end())
      return named->second;
  }
  return std::nullopt;
}

// The name comes first, because a compiler gives functions with the same code one address. The
// address finds an alias, and a static function.
std::optional<Dwarf_Die> DebugInfo::EntryOf(const ElfImage::Symbol& function) {
  // The address of an indirect function is that of the code that picks one for the CPU.
  if (function.type == STT_GNU_IFUNC) return EntryInAnyUnit(function.name);
  const std::optional<Dwarf_Die> unit = UnitAt(function.address);
  if (!unit) return std::nullopt;
  const UnitIndex& index = IndexOf(*unit);
  std::optional<Dwarf_Die> here;
  for (auto [entry, end] = index.by_address.equal_range(function.address); entry != end; ++entry) {
    here = entry->second;
    if (SymbolOf(&*here) == function.name) return here;
  }
  const auto named = index.by_name.find(function.name);
  return named != index.by_name.end() ? named->second : here;
}

std::optional<v1::Prototype> DebugInfo::PrototypeOf(const ElfImage::Symbol& function) {
  return Ask([&] {
    const std::optional<Dwarf_Die> entry = EntryOf(function);
    return entry ? ReadPrototype(*entry) : std::nullopt;
  });
}

std::optional<v1::Prototype> DebugInfo::CachedPrototypeOf(const ElfImage::Symbol& function) {
  GElf_Shdr header;
  if (dwarf_ != nullptr || image_ == nullptr || image_->BuildId().empty() ||
      gelf_getshdr(InfoSection(*image_), &header) == nullptr ||
      header.sh_size < kLeastCachedBytes) {
    return PrototypeOf(function);
  }
  const std::string key =
      Sha256()
          .Add(Cat("prototype 1 ", header.sh_size, " ", function.name, " ", image_->BuildId()))
          .Finish();
  if (const std::optional<std::string> kept = compile::FetchEntry(key)) {
    if (v1::Prototype prototype; prototype.ParseFromString(*kept)) return prototype;
  }
  std::optional<v1::Prototype> prototype = PrototypeOf(function);
  if (prototype) compile::StoreEntry(key, prototype->SerializeAsString());
  return prototype;
}

std::string DebugInfo::FileOf(const ElfImage::Symbol& function) {
  return Ask([&] {
    std::optional<Dwarf_Die> entry = EntryOf(function);
    Dwarf_Attribute attribute;
    Dwarf_Word index = 0;
    Dwarf_Die unit;
    Dwarf_Files* files = nullptr;
    // dwarf_decl_file takes the index 0 for none, but in DWARF 5 that is the unit's own file.
    const bool known =
        entry &&
        dwarf_formudata(dwarf_attr_integrate(&*entry, DW_AT_decl_file, &attribute), &index) == 0 &&
        dwarf_getsrcfiles(dwarf_diecu(&*entry, &unit, nullptr, nullptr), &files, nullptr) == 0;
    const char* file = known ? dwarf_filesrc(files, index, nullptr, nullptr) : nullptr;
    return std::filesystem::path(file == nullptr ? "" : file).filename().string();
  });
}

std::map<std::string, v1::Prototype> DebugInfo::FunctionPointers() {
  return Ask([&] {
    std::map<std::string, v1::Prototype> found;
    Dwarf_Die entry;
    for (Dwarf_CU* unit = nullptr;
         dwarf_get_units(dwarf_, unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
      for (int status = dwarf_child(&entry, &entry); status == 0;
           status = dwarf_siblingof(&entry, &entry)) {
        if (dwarf_tag(&entry) != DW_TAG_variable) continue;
        std::optional<Dwarf_Die> type = Follow(entry, DW_AT_type);
        while (type && dwarf_tag(&*type) != DW_TAG_subroutine_type)
          type = Follow(*type, DW_AT_type);
        const std::optional<v1::Prototype> prototype = type ? ReadPrototype(*type) : std::nullopt;
        if (prototype) found.emplace(SymbolOf(&entry), *prototype);
      }
    }
    return found;
  });
}

std::optional<std::string> DebugInfo::LineAt(uint64_t address) {
  return Ask([&]() -> std::optional<std::string> {
    std::optional<Dwarf_Die> unit = UnitAt(address);
    Dwarf_Line* line = unit ? dwarf_getsrc_die(&*unit, address) : nullptr;
    const char* file = dwarf_linesrc(line, nullptr, nullptr);
    int number = 0;
    if (file == nullptr || dwarf_lineno(line, &number) != 0 || number == 0) return std::nullopt;
    return Cat(std::filesystem::path(file).filename().string(), ":", number);
  });
}

std::vector<SourceFrame> DebugInfo::FramesAt(uint64_t address) {
  return Ask([&]() -> std::vector<SourceFrame> {
    const std::optional<Dwarf_Die> unit = UnitAt(address);
    if (!unit) return {};
    const auto& functions = IndexOf(*unit).by_address;
    const auto next = functions.upper_bound(address);
    std::optional<Dwarf_Die> function;
    if (next != functions.begin()) function = std::prev(next)->second;
    if (function && dwarf_haspc(&*function, address) <= 0) function.reset();
    return ReadSourceFrames(*unit, function, address);
  });
}

}  // namespace farcall::prototypes
