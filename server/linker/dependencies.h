// Finds and loads the libraries that a library needs, before the library itself.
//
// Left to itself, the dynamic linker takes the first loaded library with the right name, however
// old. Here a name means, in this order: the session's module of that name; the file that is now in
// the library's search path; the system's library.
#ifndef FARCALL_SERVER_LINKER_DEPENDENCIES_H_
#define FARCALL_SERVER_LINKER_DEPENDENCIES_H_

#include <memory>
#include <string>
#include <vector>

#include "server/linker/elf_editor.h"
#include "server/linker/shared_library.h"

namespace farcall::server {

// The handle of the loaded library that dlopen would give for `name`, or null. It owns nothing.
void* FindLoaded(const std::string& name);

// It borrows the ElfFile. Only the worker's main thread may use it.
class Dependencies {
 public:
  // What cannot be loaded first is left for the dynamic linker to find, or to explain.
  static absl::StatusOr<Dependencies> Open(const SharedLibrary::Options& user, const ElfFile& elf);

  // Of all but the runtime's libraries, in the order that they are searched.
  const std::vector<void*>& handles() const { return handles_; }
  // Those that the user must keep alive.
  std::vector<std::shared_ptr<SharedLibrary>> libraries() const;

  // Whether the dynamic linker would find something else than these, unless it is told.
  bool need_renaming() const { return need_renaming_; }
  // Makes a copy of the library need exactly these, wherever the copy is.
  void Rename(ElfEditor& editor) const;

 private:
  struct Found {
    const ElfString* needed;
    std::shared_ptr<SharedLibrary> library;
  };

  Dependencies(const ElfFile& elf, std::string search_path)
      : elf_(elf), search_path_(std::move(search_path)) {}

  absl::Status Add(const SharedLibrary::Options& user, const ElfString& needed);
  void AddLibrary(const ElfString& needed, std::shared_ptr<SharedLibrary> library, bool on_path);
  std::filesystem::path Search(const std::string& name) const;

  const ElfFile& elf_;
  const std::string search_path_;  // The library's, with $ORIGIN filled in.
  std::vector<Found> found_;
  std::vector<void*> handles_;
  bool need_renaming_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_DEPENDENCIES_H_
