// Makes a changed copy of a shared library, to tell the dynamic linker what no flag of dlopen can.
// The copy has the same code and data at the same offsets. Only its linking tables differ.
#ifndef FARCALL_SERVER_LINKER_ELF_EDITOR_H_
#define FARCALL_SERVER_LINKER_ELF_EDITOR_H_

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "server/linker/elf_file.h"

namespace farcall::server {

// It borrows the ElfFile, and is not thread-safe.
class ElfEditor {
 public:
  explicit ElfEditor(const ElfFile& elf) : elf_(elf) {}

  // The library's own references to `symbol` will get its own definition.
  void BindLocally(const ElfSymbol& symbol);
  // Its references to `symbol` will get `address`, with no search.
  void BindTo(const ElfSymbol& symbol, const void* address);
  // Turns an STB_GNU_UNIQUE symbol into an ordinary weak one.
  void Weaken(const ElfSymbol& symbol);
  void Replace(const ElfString& string, std::string_view text);

  bool has_changes() const { return !symbols_.empty() || !added_strings_.empty(); }

  // Writes `original`, which the ElfFile was read from, with the changes.
  absl::Status Write(std::string_view original, const std::filesystem::path& path) const;

 private:
  ElfW(Sym) & RowOf(const ElfSymbol& symbol);
  std::string AddStringSegment(size_t file_size, std::map<size_t, std::string>& patches) const;

  const ElfFile& elf_;
  std::map<size_t, ElfW(Sym)> symbols_;    // Each of these two is by its offset in the file.
  std::map<size_t, uint32_t> references_;  // To strings.
  std::string added_strings_;              // They follow the file's own.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_ELF_EDITOR_H_
