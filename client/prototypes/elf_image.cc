#include "client/prototypes/elf_image.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace farcall::prototypes {
namespace {

namespace fs = std::filesystem;

void StartLibelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

// On 32-bit Arm, the lowest bit of a function's address says that its code is Thumb.
uint64_t CodeAddress(Elf* elf, uint64_t value) {
  GElf_Ehdr header;
  const bool is_arm = gelf_getehdr(elf, &header) != nullptr && header.e_machine == EM_ARM;
  return is_arm ? value & ~uint64_t{1} : value;
}

// The 32-bit word that the file has for this address, or 0.
uint32_t WordAt(Elf* elf, uint64_t address) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || (header.sh_flags & SHF_ALLOC) == 0 ||
        address - header.sh_addr >= header.sh_size) {
      continue;
    }
    const Elf_Data* data = elf_rawdata(section, nullptr);
    const uint64_t offset = address - header.sh_addr;
    uint32_t word = 0;
    if (data == nullptr || data->d_buf == nullptr || offset + sizeof(word) > data->d_size) continue;
    std::memcpy(&word, static_cast<const char*>(data->d_buf) + offset, sizeof(word));
    return word;
  }
  return 0;
}

// The dynamic relocation of this address. 32-bit Arm keeps the addend in the word itself.
std::optional<GElf_Rela> RelocationAt(const ElfImage& image, uint64_t address) {
  GElf_Rela row;
  Elf_Data* rows = elf_getdata(image.Section(".rela.dyn"), nullptr);
  for (int i = 0; gelf_getrela(rows, i, &row) != nullptr; ++i) {
    if (row.r_offset == address) return row;
  }
  GElf_Rel short_row;
  rows = elf_getdata(image.Section(".rel.dyn"), nullptr);
  for (int i = 0; gelf_getrel(rows, i, &short_row) != nullptr; ++i) {
    if (short_row.r_offset != address) continue;
    return GElf_Rela{address, short_row.r_info, WordAt(image.elf(), address)};
  }
  return std::nullopt;
}

uint32_t ChecksumOf(const ElfImage& image) {
  size_t size = 0;
  const char* bytes = elf_rawfile(image.elf(), &size);
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size);
}

}  // namespace

std::unique_ptr<ElfImage> ElfImage::OfBytes(std::string bytes) {
  StartLibelf();
  auto image = std::make_unique<ElfImage>();
  image->bytes_ = std::move(bytes);
  image->elf_ = elf_memory(image->bytes_.data(), image->bytes_.size());
  return elf_kind(image->elf_) == ELF_K_ELF ? std::move(image) : nullptr;
}

std::unique_ptr<ElfImage> ElfImage::OfFile(const fs::path& path) {
  StartLibelf();
  absl::StatusOr<InputFile> file = InputFile::Open(path);
  if (!file.ok()) return nullptr;
  auto image = std::make_unique<ElfImage>();
  image->file_ = std::move(file->fd);
  image->elf_ = elf_begin(image->file_.get(), ELF_C_READ_MMAP, nullptr);
  return elf_kind(image->elf_) == ELF_K_ELF ? std::move(image) : nullptr;
}

std::vector<ElfImage::Symbol> ElfImage::SymbolsIn(uint32_t table_type) const {
  std::vector<Symbol> symbols;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != table_type) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    // Of a symbol's several versions, dlsym gives the one that is not hidden.
    Elf_Data* versions =
        table_type == SHT_DYNSYM ? elf_getdata(Section(".gnu.version"), nullptr) : nullptr;
    constexpr GElf_Versym kHiddenVersion = 0x8000;
    GElf_Sym row;
    for (int i = 0; gelf_getsym(table, i, &row) != nullptr; ++i) {
      const char* name = elf_strptr(elf_, header.sh_link, row.st_name);
      GElf_Versym version = 0;
      gelf_getversym(versions, i, &version);
      if (name == nullptr || row.st_shndx == SHN_UNDEF || (version & kHiddenVersion) != 0) continue;
      const uint64_t address =
          GELF_ST_TYPE(row.st_info) == STT_FUNC ? CodeAddress(elf_, row.st_value) : row.st_value;
      symbols.push_back({name, address, row.st_size, GELF_ST_TYPE(row.st_info), row.st_shndx});
    }
  }
  return symbols;
}

std::optional<ElfImage::Symbol> ElfImage::TargetOf(std::string_view variable) const {
  const std::vector<Symbol> exports = Exports();
  const auto pointer = std::ranges::find(exports, variable, &Symbol::name);
  if (pointer == exports.end()) return std::nullopt;
  const std::optional<GElf_Rela> row = RelocationAt(*this, pointer->address);
  Elf_Data* symbols = elf_getdata(Section(".dynsym"), nullptr);
  GElf_Sym symbol;
  if (!row || gelf_getsym(symbols, GELF_R_SYM(row->r_info), &symbol) == nullptr)
    return std::nullopt;
  const char* name = elf_strptr(elf_, elf_ndxscn(Section(".dynstr")), symbol.st_name);
  return Symbol{name == nullptr ? "" : name, CodeAddress(elf_, symbol.st_value + row->r_addend)};
}

std::vector<std::string> ElfImage::DynamicStrings(int tag) const {
  std::vector<std::string> strings;
  Elf_Data* entries = elf_getdata(Section(".dynamic"), nullptr);
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(entries, i, &entry) != nullptr; ++i) {
    if (entry.d_tag != tag) continue;
    if (const char* text = elf_strptr(elf_, elf_ndxscn(Section(".dynstr")), entry.d_un.d_val))
      strings.emplace_back(text);
  }
  return strings;
}

bool ElfImage::HasVariables() const {
  // The compiler, the C++ library and Farcall's own headers add these.
  constexpr std::string_view kNotState[] = {"completed.",   "DW.ref.",  "_ZStL8__ioinit",
                                            "__dso_handle", "farcall_", "__do_"};
  const std::vector<Symbol> symbols = AllSymbols();
  return symbols.empty() || std::ranges::any_of(symbols, [&](const Symbol& symbol) {
           const std::string_view section = NameOf(elf_getscn(elf_, symbol.section));
           const auto is_added = [&](std::string_view prefix) {
             return symbol.name.starts_with(prefix);
           };
           return (section == ".data" || section == ".bss" || section == ".tdata" ||
                   section == ".tbss") &&
                  symbol.size != 0 && std::ranges::none_of(kNotState, is_added);
         });
}

std::string ElfImage::Compilers() const {
  constexpr size_t kMostRead = 1024;
  const Elf_Data* notes = elf_getdata(Section(".comment"), nullptr);
  if (notes == nullptr || notes->d_buf == nullptr) return "";
  const std::string text(static_cast<const char*>(notes->d_buf),
                         std::min(notes->d_size, kMostRead));
  return absl::CHexEscape(absl::StrJoin(absl::StrSplit(text, '\0', absl::SkipEmpty()), "; "));
}

std::string_view ElfImage::NameOf(Elf_Scn* section) const {
  size_t names = 0;
  GElf_Shdr header;
  if (elf_getshdrstrndx(elf_, &names) != 0 || gelf_getshdr(section, &header) == nullptr) return "";
  const char* name = elf_strptr(elf_, names, header.sh_name);
  return name == nullptr ? "" : name;
}

Elf_Scn* ElfImage::Section(std::string_view name) const {
  Elf_Scn* section = nullptr;
  while ((section = elf_nextscn(elf_, section)) != nullptr && NameOf(section) != name) continue;
  return section;
}

std::string_view ElfImage::BuildId() const {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_, &bytes);
  return size <= 0 ? "" : std::string_view(static_cast<const char*>(bytes), size);
}

// libdwfl has such a search, but it goes on to ask a debuginfod server about the user's library.
std::unique_ptr<ElfImage> ElfImage::OpenDebugFile(const fs::path& path) const {
  const fs::path root = "/usr/lib/debug";
  std::vector<fs::path> candidates;
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(elf_, &checksum)) {
    const fs::path folder = path.parent_path();
    candidates = {folder / link, folder / ".debug" / link, root / folder.relative_path() / link};
  }
  const std::string id = absl::BytesToHexString(Cat(BuildId()));
  if (!id.empty())
    candidates.push_back(root / ".build-id" / id.substr(0, 2) / (id.substr(2) + ".debug"));
  for (const fs::path& candidate : candidates) {
    std::unique_ptr<ElfImage> image = OfFile(candidate);
    if (image != nullptr &&
        (id.empty() ? ChecksumOf(*image) == checksum : image->BuildId() == BuildId()))
      return image;
  }
  return nullptr;
}

}  // namespace farcall::prototypes
