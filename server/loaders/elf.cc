#include "server/loaders/elf.h"

#include <elf.h>
#include <link.h>

#include <cstddef>
#include <cstring>
#include <filesystem>
#include <optional>
#include <vector>

// The linker's name for the header of the program that it links.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace farcall::server {
namespace {

using Header = ElfW(Ehdr);
using Section = ElfW(Shdr);

std::string MachineName(const Header& header) {
  switch (header.e_machine) {
    case EM_X86_64:
      return "x86-64";
    case EM_AARCH64:
      return "aarch64";
    case EM_386:
      return "32-bit x86";
    case EM_ARM:
      return "32-bit Arm";
    case EM_RISCV:
      return "RISC-V";
    default:
      return Cat("ELF machine ", header.e_machine);
  }
}

std::optional<std::string_view> Slice(std::string_view file, uint64_t offset, uint64_t size) {
  if (offset > file.size() || size > file.size() - offset) return std::nullopt;
  return file.substr(offset, size);
}

template <typename Row>
std::optional<std::vector<Row>> ReadTable(std::string_view file, uint64_t offset, uint64_t size) {
  const std::optional<std::string_view> bytes = Slice(file, offset, size);
  if (!bytes) return std::nullopt;
  std::vector<Row> rows(size / sizeof(Row));
  if (!rows.empty()) std::memcpy(rows.data(), bytes->data(), rows.size() * sizeof(Row));
  return rows;
}

std::string StringAt(std::string_view strings, uint64_t offset) {
  strings.remove_prefix(std::min<uint64_t>(offset, strings.size()));
  return std::string(strings.substr(0, strings.find('\0')));
}

// The dynamic linker would map a segment past the end of the file, and die on touching it.
bool SegmentsAreWhole(std::string_view file, const Header& header) {
  const auto segments =
      ReadTable<ElfW(Phdr)>(file, header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr)));
  return segments && std::all_of(segments->begin(), segments->end(), [&](const auto& segment) {
           return Slice(file, segment.p_offset, segment.p_filesz).has_value();
         });
}

bool ReadSymbols(std::string_view file, const Section& section, std::string_view strings,
                 SharedLibrary& library) {
  const auto symbols = ReadTable<ElfW(Sym)>(file, section.sh_offset, section.sh_size);
  if (!symbols) return false;
  for (const auto& symbol : *symbols) {
    if (symbol.st_shndx == SHN_UNDEF) library.undefined.insert(StringAt(strings, symbol.st_name));
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
    if (ELF64_ST_BIND(symbol.st_info) == STB_GNU_UNIQUE) {
      const size_t row = section.sh_offset + (&symbol - symbols->data()) * sizeof(symbol);
      library.unique[StringAt(strings, symbol.st_name)] = row + offsetof(ElfW(Sym), st_info);
    }
    const int type = ELF64_ST_TYPE(symbol.st_info);
    // A function written in assembly often has no type.
    const bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE;
    (is_code ? library.functions : library.variables).insert(StringAt(strings, symbol.st_name));
  }
  return true;
}

bool ReadNeeded(std::string_view file, const Section& section, std::string_view strings,
                SharedLibrary& library) {
  const auto entries = ReadTable<ElfW(Dyn)>(file, section.sh_offset, section.sh_size);
  if (!entries) return false;
  for (const auto& entry : *entries) {
    if (entry.d_tag == DT_NEEDED) library.needed.insert(StringAt(strings, entry.d_un.d_val));
  }
  return true;
}

bool ReadSections(std::string_view file, const Header& header, SharedLibrary& library) {
  const auto sections = ReadTable<Section>(file, header.e_shoff, header.e_shnum * sizeof(Section));
  if (!sections) return false;
  for (const Section& section : *sections) {
    if (section.sh_type != SHT_DYNSYM && section.sh_type != SHT_DYNAMIC) continue;
    if (section.sh_link >= sections->size()) return false;
    const Section& linked = (*sections)[section.sh_link];
    const auto strings = Slice(file, linked.sh_offset, linked.sh_size);
    const auto read = section.sh_type == SHT_DYNSYM ? ReadSymbols : ReadNeeded;
    if (!strings || !read(file, section, *strings, library)) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<SharedLibrary> ReadSharedLibrary(std::string_view name, std::string_view file) {
  const auto refuse = [&](const auto&... why) {
    return Failure(ErrorKind::kBadModule, name, " ", why...);
  };
  if (!file.starts_with(ELFMAG)) {
    return refuse(file.empty() ? "is empty" : "is not a shared library for Linux");
  }
  Header header;
  if (file.size() < sizeof(header)) return refuse("is truncated");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.e_machine != __ehdr_start.e_machine ||
      header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS]) {
    return refuse("is built for ", MachineName(header), ", but the server runs ",
                  MachineName(__ehdr_start), "; pass its source, such as ",
                  std::filesystem::path(name).replace_extension(".c").string(),
                  ", and farcall will cross-compile it");
  }
  if (header.e_type != ET_DYN) return refuse("is not a shared library; link it with -shared");
  SharedLibrary library;
  if (!SegmentsAreWhole(file, header) || !ReadSections(file, header, library)) {
    return refuse("is truncated or damaged");
  }
  return library;
}

}  // namespace farcall::server
