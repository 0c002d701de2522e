#include "server/linker/elf_editor.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "common/posix/file.h"

namespace farcall::server {
namespace {

template <typename T>
std::string RawBytes(const T& value) {
  return std::string(reinterpret_cast<const char*>(&value), sizeof(value));
}

size_t RoundUpToPage(size_t size) {
  const size_t page = getpagesize();
  return (size + page - 1) / page * page;
}

// The other bits of st_other belong to the CPU's ABI.
void SetVisibility(ElfW(Sym) & row, int visibility) {
  row.st_other = row.st_other - ELF64_ST_VISIBILITY(row.st_other) + visibility;
}

}  // namespace

ElfW(Sym) & ElfEditor::RowOf(const ElfSymbol& symbol) {
  return symbols_.try_emplace(symbol.offset, symbol.row).first->second;
}

void ElfEditor::BindLocally(const ElfSymbol& symbol) {
  SetVisibility(RowOf(symbol), STV_PROTECTED);
}

void ElfEditor::BindTo(const ElfSymbol& symbol, const void* address) {
  ElfW(Sym)& row = RowOf(symbol);
  row.st_info = ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
  row.st_shndx = SHN_ABS;
  row.st_value = reinterpret_cast<uintptr_t>(address);
}

void ElfEditor::Weaken(const ElfSymbol& symbol) {
  RowOf(symbol).st_info = ELF64_ST_INFO(STB_WEAK, symbol.type());
}

void ElfEditor::Replace(const ElfString& string, std::string_view text) {
  for (const size_t field : string.references) {
    references_[field] = elf_.strings.size() + added_strings_.size();
  }
  added_strings_.append(text).push_back('\0');
}

// The string table cannot grow where it is, so it moves to a new segment after all the others. The
// table of segments cannot grow either, and moves with it. Returns what to append to the file.
std::string ElfEditor::AddStringSegment(size_t file_size,
                                        std::map<size_t, std::string>& patches) const {
  std::vector<ElfW(Phdr)> segments = elf_.segments;
  ElfW(Phdr) added = {};
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    added.p_vaddr = std::max(added.p_vaddr, RoundUpToPage(segment.p_vaddr + segment.p_memsz));
  }
  const std::string strings = elf_.strings + added_strings_;
  const size_t table_size = (segments.size() + 1) * sizeof(added);
  added.p_type = PT_LOAD;
  added.p_flags = PF_R;
  added.p_align = getpagesize();
  added.p_offset = RoundUpToPage(file_size);
  added.p_filesz = added.p_memsz = table_size + strings.size();
  segments.push_back(added);

  std::string tail(added.p_offset - file_size, '\0');
  for (ElfW(Phdr) segment : segments) {
    if (segment.p_type == PT_PHDR) segment.p_type = PT_NULL;  // It describes the old table.
    tail += RawBytes(segment);
  }
  patches[offsetof(ElfW(Ehdr), e_phoff)] = RawBytes(added.p_offset);
  patches[offsetof(ElfW(Ehdr), e_phnum)] = RawBytes<ElfW(Half)>(segments.size());
  patches[elf_.strings_address_field] = RawBytes<ElfW(Addr)>(added.p_vaddr + table_size);
  patches[elf_.strings_size_field] = RawBytes(strings.size());
  return tail + strings;
}

absl::Status ElfEditor::Write(std::string_view original, const std::filesystem::path& path) const {
  std::map<size_t, std::string> patches;
  for (const auto& [offset, row] : symbols_) patches[offset] = RawBytes(row);
  for (const auto& [offset, value] : references_) patches[offset] = RawBytes(value);
  const std::string tail =
      added_strings_.empty() ? std::string() : AddStringSegment(original.size(), patches);

  size_t begin = 0;
  FARCALL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path.parent_path()));
  for (const auto& [offset, bytes] : patches) {
    if (offset < begin) return Failure(ErrorKind::kBadModule, "its tables overlap");
    FARCALL_RETURN_IF_ERROR(file.Append(original.substr(begin, offset - begin)));
    FARCALL_RETURN_IF_ERROR(file.Append(bytes));
    begin = offset + bytes.size();
  }
  FARCALL_RETURN_IF_ERROR(file.Append(original.substr(begin)));
  FARCALL_RETURN_IF_ERROR(file.Append(tail));
  return file.Commit(path);
}

}  // namespace farcall::server
