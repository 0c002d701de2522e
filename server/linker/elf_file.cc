#include "server/linker/elf_file.h"

#include <algorithm>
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

// A row that is past the end of `table` reads as zeros.
template <typename Row>
Row RowAt(std::string_view table, uint64_t offset) {
  Row row = {};
  if (const auto bytes = Slice(table, offset, sizeof(row))) {
    std::memcpy(&row, bytes->data(), sizeof(row));
  }
  return row;
}

std::string_view StringAt(std::string_view strings, uint64_t offset) {
  strings.remove_prefix(std::min<uint64_t>(offset, strings.size()));
  return strings.substr(0, strings.find('\0'));
}

// Fills an ElfFile. Each method returns false if the file is damaged.
class ElfReader {
 public:
  ElfReader(std::string_view file, ElfFile& out) : file_(file), out_(out) {}

  // The dynamic linker would map a segment past the end of the file, and die on touching it.
  bool ReadSegments(const Header& header) {
    auto rows = ReadTable<ElfW(Phdr)>(file_, header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr)));
    if (!rows) return false;
    out_.segments = *std::move(rows);
    return std::ranges::all_of(out_.segments, [&](const ElfW(Phdr) & segment) {
      return Slice(file_, segment.p_offset, segment.p_filesz).has_value();
    });
  }

  bool ReadSections(const Header& header) {
    const auto rows = ReadTable<Section>(file_, header.e_shoff, header.e_shnum * sizeof(Section));
    if (!rows) return false;
    const auto find = [&](uint32_t type) {
      const auto found = std::ranges::find(*rows, type, &Section::sh_type);
      return found == rows->end() ? Section() : *found;
    };
    const Section dynamic = find(SHT_DYNAMIC);
    if (dynamic.sh_type == SHT_NULL) return true;
    if (dynamic.sh_link >= rows->size()) return false;
    const auto strings = ContentsOf((*rows)[dynamic.sh_link]);
    if (!strings) return false;
    out_.strings = *strings;
    return ReadSymbols(find(SHT_DYNSYM), find(SHT_GNU_versym)) && ReadDynamic(dynamic) &&
           ReadNeededVersions(find(SHT_GNU_verneed));
  }

 private:
  std::optional<std::string_view> ContentsOf(const Section& section) const {
    return Slice(file_, section.sh_offset, section.sh_size);
  }
  std::string Text(uint64_t offset) const { return std::string(StringAt(out_.strings, offset)); }

  bool ReadSymbols(const Section& table, const Section& version_table) {
    const auto rows = ReadTable<ElfW(Sym)>(file_, table.sh_offset, table.sh_size);
    const auto versions = ContentsOf(version_table);
    if (!rows || !versions) return false;
    for (size_t i = 0; i < rows->size(); ++i) {
      ElfSymbol symbol = {
          Text((*rows)[i].st_name), (*rows)[i], table.sh_offset + i * sizeof(ElfW(Sym)),
          RowAt<ElfW(Versym)>(*versions, i * sizeof(ElfW(Versym))) > VER_NDX_GLOBAL};
      if (symbol.binding() == STB_LOCAL) continue;
      // A function written in assembly often has no type.
      const int type = symbol.type();
      const bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE;
      (!symbol.defined() ? out_.undefined
       : is_code         ? out_.functions
                         : out_.variables)
          .insert(symbol.name);
      out_.symbols.push_back(std::move(symbol));
    }
    return true;
  }

  bool ReadDynamic(const Section& table) {
    const auto rows = ReadTable<ElfW(Dyn)>(file_, table.sh_offset, table.sh_size);
    if (!rows) return false;
    for (size_t i = 0; i < rows->size(); ++i) {
      const auto tag = (*rows)[i].d_tag;
      const uint64_t value = (*rows)[i].d_un.d_val;
      const size_t field = table.sh_offset + i * sizeof(ElfW(Dyn)) + offsetof(ElfW(Dyn), d_un);
      if (tag == DT_NEEDED) out_.needed.push_back({Text(value), {field}});
      if (tag == DT_SONAME) out_.soname = Text(value);
      if (tag == DT_RUNPATH || (tag == DT_RPATH && !out_.has_runpath)) {
        out_.search_path = {Text(value), {field}};
      }
      out_.has_runpath |= tag == DT_RUNPATH;
      out_.symbolic |= tag == DT_SYMBOLIC || (tag == DT_FLAGS && (value & DF_SYMBOLIC) != 0);
      out_.is_program |= tag == DT_FLAGS_1 && (value & DF_1_PIE) != 0;
      if (tag == DT_FINI_ARRAYSZ) out_.destructors = value / sizeof(void*);
      if (tag == DT_STRTAB) out_.strings_address_field = field;
      if (tag == DT_STRSZ) out_.strings_size_field = field;
    }
    return out_.strings_address_field != 0 && out_.strings_size_field != 0;
  }

  // Each row names a needed library once more.
  bool ReadNeededVersions(const Section& table) {
    const auto rows = ContentsOf(table);
    if (!rows) return false;
    for (size_t at = 0; at + sizeof(ElfW(Verneed)) <= rows->size();) {
      const auto row = RowAt<ElfW(Verneed)>(*rows, at);
      const auto library = std::ranges::find(out_.needed, Text(row.vn_file), &ElfString::text);
      if (library != out_.needed.end()) {
        library->references.push_back(table.sh_offset + at + offsetof(ElfW(Verneed), vn_file));
      }
      if (row.vn_next == 0) break;
      at += row.vn_next;
    }
    return true;
  }

  const std::string_view file_;
  ElfFile& out_;
};

}  // namespace

absl::StatusOr<ElfFile> ElfFile::Read(std::string_view name, std::string_view file) {
  const auto refuse = [&](const auto&... why) {
    return Failure(ErrorKind::kBadModule, name, " ", why...);
  };
  if (!file.starts_with(ELFMAG)) return refuse("is not a shared library for Linux");
  if (file.size() < sizeof(Header)) return refuse("is truncated");
  const auto header = RowAt<Header>(file, 0);
  if (header.e_machine != __ehdr_start.e_machine ||
      header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS]) {
    return refuse("is built for ", MachineName(header), ", but the server runs ",
                  MachineName(__ehdr_start), "; pass its source, such as ",
                  std::filesystem::path(name).replace_extension(".c").string(),
                  ", and farcall will cross-compile it");
  }
  if (header.e_type == ET_REL) {
    return refuse("is an object file, not a shared library; link it with -shared");
  }
  ElfFile read = {.is_program = header.e_type == ET_EXEC};
  if (!read.is_program) {
    if (header.e_type != ET_DYN) return refuse("is not a shared library; link it with -shared");
    if (ElfReader reader(file, read);
        !reader.ReadSegments(header) || !reader.ReadSections(header)) {
      return refuse("is truncated or damaged");
    }
  }
  if (!read.is_program) return read;
  return refuse("is an executable, not a shared library. Farcall calls functions, so pass the ",
                "program's source files, or link it again with -shared -fPIC");
}

void ForEachStaticSymbol(std::string_view file,
                         absl::FunctionRef<void(std::string_view, const ElfW(Sym) &)> visit) {
  const auto header = RowAt<Header>(file, 0);
  const auto section_at = [&](size_t index) {
    return RowAt<Section>(file, header.e_shoff + index * sizeof(Section));
  };
  const auto contents_of = [&](const Section& section) {
    return Slice(file, section.sh_offset, section.sh_size).value_or("");
  };
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Section table = section_at(i);
    if (table.sh_type != SHT_SYMTAB) continue;
    const std::string_view rows = contents_of(table);
    const std::string_view strings = contents_of(section_at(table.sh_link));
    for (size_t at = 0; at < rows.size(); at += sizeof(ElfW(Sym))) {
      const auto row = RowAt<ElfW(Sym)>(rows, at);
      if (row.st_shndx != SHN_UNDEF) visit(StringAt(strings, row.st_name), row);
    }
  }
}

}  // namespace farcall::server
