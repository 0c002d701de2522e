// An ELF file that is open for reading, through libelf.
#ifndef FARCALL_CLIENT_PROTOTYPES_ELF_IMAGE_H_
#define FARCALL_CLIENT_PROTOTYPES_ELF_IMAGE_H_

#include <gelf.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/posix/file.h"

namespace farcall::prototypes {

// One query makes it on its stack, and no other thread may use it. What a damaged file lacks is
// left out of the answers, since the server says what is wrong with a library.
class ElfImage {
 public:
  // Defined in the file. Its name lives as long as the image.
  struct Symbol {
    std::string_view name;
    uint64_t address;
    uint64_t size;
    int type;  // STT_FUNC, STT_OBJECT and so on.
    size_t section;

    bool is_function() const { return type == STT_FUNC || type == STT_GNU_IFUNC; }
  };

  // Both give null for what is not an ELF file.
  static std::unique_ptr<ElfImage> OfBytes(std::string bytes);
  static std::unique_ptr<ElfImage> OfFile(const std::filesystem::path& path);
  ElfImage() = default;
  ElfImage(const ElfImage&) = delete;
  ElfImage& operator=(const ElfImage&) = delete;
  ~ElfImage() { elf_end(elf_); }

  std::vector<Symbol> Exports() const { return SymbolsIn(SHT_DYNSYM); }
  // With the static ones, unless the file has been stripped.
  std::vector<Symbol> AllSymbols() const { return SymbolsIn(SHT_SYMTAB); }
  // What the exported pointer of this name is set to as the library loads: another library's
  // symbol, which has no address here, or an address in this one, which may have no name.
  std::optional<Symbol> TargetOf(std::string_view variable) const;
  // The strings of the dynamic section's entries with this tag, such as DT_NEEDED.
  std::vector<std::string> DynamicStrings(int tag) const;
  // Whether its code has variables of its own that last from call to call.
  bool HasVariables() const;
  // What its compilers have noted of themselves, with "; " between them. It may be empty.
  std::string Compilers() const;

  // Null if there is none.
  Elf_Scn* Section(std::string_view name) const;
  std::string_view BuildId() const;
  // The file that holds the debug information of this one, which is at `path`: the one beside it
  // that its .gnu_debuglink names, or one under /usr/lib/debug. Null if none belongs to this build.
  std::unique_ptr<ElfImage> OpenDebugFile(const std::filesystem::path& path) const;

  Elf* elf() const { return elf_; }

 private:
  std::vector<Symbol> SymbolsIn(uint32_t table_type) const;
  std::string_view NameOf(Elf_Scn* section) const;

  std::string bytes_;  // libelf changes them.
  Fd file_;
  Elf* elf_ = nullptr;
};

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_ELF_IMAGE_H_
