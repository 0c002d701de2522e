// Reads what a shared library says about itself, before any of its code runs.
#ifndef FARCALL_SERVER_LINKER_ELF_FILE_H_
#define FARCALL_SERVER_LINKER_ELF_FILE_H_

#include <elf.h>
#include <link.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/value/status.h"

namespace farcall::server {

// A row of the dynamic symbol table.
struct ElfSymbol {
  bool defined() const { return row.st_shndx != SHN_UNDEF; }
  int binding() const { return ELF64_ST_BIND(row.st_info); }
  int type() const { return ELF64_ST_TYPE(row.st_info); }

  std::string name;
  ElfW(Sym) row;
  size_t offset;           // Of the row, in the file.
  bool versioned = false;  // The linker has chosen the library that is to supply it.
};

// A string for the dynamic linker, and where in the file the 32-bit references to it are.
struct ElfString {
  std::string text;
  std::vector<size_t> references;
};

// A plain value, which borrows nothing from the file.
struct ElfFile {
  // Fails with kBadModule, in words that use `name`, if this machine could not load `file`.
  static absl::StatusOr<ElfFile> Read(std::string_view name, std::string_view file);

  std::set<std::string> functions;  // The ones that it defines and exports.
  std::set<std::string> variables;
  std::set<std::string> undefined;  // The symbols that it expects of others.
  std::vector<ElfSymbol> symbols;   // All of those three sets.

  std::vector<ElfString> needed;  // Other libraries, in the order that they are searched.
  std::string soname;
  ElfString search_path;  // Its DT_RUNPATH, or else its DT_RPATH.
  bool has_runpath = false;
  bool symbolic = false;  // It was linked with -Bsymbolic.
  bool is_program = false;
  size_t destructors = 0;  // In DT_FINI_ARRAY, where the compiler puts one of its own.

  std::vector<ElfW(Phdr)> segments;
  std::string strings;               // The dynamic string table,
  size_t strings_address_field = 0;  // and where in the file DT_STRTAB's value is,
  size_t strings_size_field = 0;     // and DT_STRSZ's.
};

// Visits the full symbol table, which has static functions and variables too, unless the file has
// been stripped. ElfFile::Read must have accepted `file`. A signal handler may call it.
void ForEachStaticSymbol(std::string_view file,
                         absl::FunctionRef<void(std::string_view name, const ElfW(Sym) &)> visit);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_ELF_FILE_H_
