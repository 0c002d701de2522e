// A shared library as it was when a session loaded it.
#ifndef FARCALL_CLIENT_PROTOTYPES_LIBRARY_FILE_H_
#define FARCALL_CLIENT_PROTOTYPES_LIBRARY_FILE_H_

#include <filesystem>
#include <memory>
#include <string>

#include "client/prototypes/elf_image.h"
#include "client/session/declarations.h"

namespace farcall::prototypes {

// People build over a file that they have loaded, so a small one is kept in memory. A large one is
// read where it lies, for as long as it has not changed. This class never changes, and any thread
// may call it.
class LibraryFile final : public client::SourceLines {
 public:
  // Null if the file is not ELF. A `temporary` one is always kept in memory.
  static std::shared_ptr<const LibraryFile> Read(const std::filesystem::path& path, bool temporary);

  // Null if the file has changed.
  std::unique_ptr<ElfImage> Open() const;

  const std::filesystem::path& path() const { return path_; }
  const std::string& name() const override { return name_; }
  std::optional<std::string> LineAt(uint64_t offset) const override;

 private:
  std::filesystem::path path_;
  std::string name_;
  std::string bytes_;
  std::filesystem::file_time_type written_;
};

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_LIBRARY_FILE_H_
