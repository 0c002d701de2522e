// farcall::IsProgram, which tells a whole program from a module.
#include "client/compile/compile.h"
#include "client/prototypes/elf_image.h"
#include "farcall/program.h"

namespace farcall {

bool IsProgram(const std::filesystem::path& file) {
  const absl::StatusOr<Mapping> contents = Mapping::OfFile(file);
  if (!contents.ok() || compile::NeedsBuilding(file)) return false;
  // A Python module may begin in the same way, and is then meant to be loaded.
  if (contents->view().starts_with("#!")) return compile::ExtensionOf(file) != ".py";
  const auto image = prototypes::ElfImage::OfFile(file);
  GElf_Ehdr header;
  if (image == nullptr || gelf_getehdr(image->elf(), &header) == nullptr) return false;
  Elf_Scn* dynamic = image->Section(".dynamic");
  Elf_Data* entries = dynamic == nullptr ? nullptr : elf_getdata(dynamic, nullptr);
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(entries, i, &entry) != nullptr; ++i) {
    if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE) != 0) return true;
  }
  return header.e_type == ET_EXEC;
}

}  // namespace farcall
