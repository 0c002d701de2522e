// The DWARF of one library, through libdw. Only the units that a question needs are read.
#ifndef FARCALL_CLIENT_PROTOTYPES_DEBUG_INFO_H_
#define FARCALL_CLIENT_PROTOTYPES_DEBUG_INFO_H_

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/prototypes/elf_image.h"
#include "client/prototypes/source_frames.h"
#include "farcall/v1/prototype.pb.h"

namespace farcall::prototypes {

// One query makes it on its stack, and no other thread may use it. It borrows the image. A library
// with no debug information gives empty answers, and damaged information is thrown as kBadModule.
class DebugInfo {
 public:
  // `path` is where the library lies, and `name` what messages call it.
  DebugInfo(const ElfImage& library, const std::filesystem::path& path, std::string name);
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;
  ~DebugInfo() { dwarf_end(dwarf_); }

  std::optional<v1::Prototype> PrototypeOf(const ElfImage::Symbol& function);
  // The same. If the information is large, the answer is kept in the user's
  // cache.
  std::optional<v1::Prototype> CachedPrototypeOf(const ElfImage::Symbol& function);
  // The name of the file that defines the function, without its folder.
  std::string FileOf(const ElfImage::Symbol& function);
  // For each global variable that points to a function: its name, and the function's prototype.
  std::map<std::string, v1::Prototype> FunctionPointers();
  // "conv.c:12"
  std::optional<std::string> LineAt(uint64_t address);
  // The function whose code is at `address`, after those that it has inlined there.
  std::vector<SourceFrame> FramesAt(uint64_t address);

 private:
  struct UnitIndex {
    std::multimap<std::string, Dwarf_Die, std::less<>> by_name;
    std::multimap<uint64_t, Dwarf_Die> by_address;
  };

  // Runs `body` with libdw started, unless there is nothing to read, and names the library in an
  // error.
  template <typename Body>
  auto Ask(Body body) -> decltype(body());
  std::optional<Dwarf_Die> UnitAt(uint64_t address);
  const UnitIndex& IndexOf(Dwarf_Die unit);
  std::optional<Dwarf_Die> EntryInAnyUnit(std::string_view symbol);
  std::optional<Dwarf_Die> EntryOf(const ElfImage::Symbol& function);

  const std::string name_;
  std::unique_ptr<ElfImage> separate_;
  const ElfImage* image_;  // The one with the information, or null.
  Dwarf* dwarf_ = nullptr;
  std::map<const void*, UnitIndex> indexes_;
};

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_DEBUG_INFO_H_
