#include "server/loaders/unique_symbols.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

namespace farcall::server {
namespace {

// The standard library's symbols mean the same in every module. A mangled name has "St" for std::,
// after letters that say whether it is nested, local, const or a guard.
bool IsStandard(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of("_ZNKGV"), name.size())).starts_with("St");
}

}  // namespace

absl::StatusOr<Loadable> KeepSymbolsApart(const std::filesystem::path& path,
                                          const SharedLibrary& contents) {
  static auto& first_defined_in = *new std::map<std::string, std::filesystem::path>;
  bool clashes = false;
  for (const auto& [name, place] : contents.unique) {
    if (!IsStandard(name)) clashes |= first_defined_in.emplace(name, path).first->second != path;
  }
  if (!clashes) return Loadable{path};

  FARCALL_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  for (const auto& [name, place] : contents.unique) {
    if (place < bytes.size()) bytes[place] = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(bytes[place]));
  }
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder,
                           TemporaryFolder::Create(std::filesystem::current_path()));
  std::filesystem::path copy = folder.path() / path.filename();
  FARCALL_RETURN_IF_ERROR(WriteFile(copy, bytes));
  return Loadable{std::move(copy), std::move(folder)};
}

}  // namespace farcall::server
