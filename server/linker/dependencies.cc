#include "server/linker/dependencies.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "server/linker/symbol_binding.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// A library on the device that some module has needed.
struct DeviceLibrary {
  std::tuple<dev_t, ino_t, off_t, time_t, int64_t> version;
  std::shared_ptr<SharedLibrary> library;  // Null while it is being opened, or if that failed.
};

// Gives the library that is already open, unless its file has been replaced since. Gives null if it
// cannot be loaded alone, as when it needs its user's symbols, or is needed by what it needs.
std::shared_ptr<SharedLibrary> OpenDeviceLibrary(const SharedLibrary::Options& user,
                                                 const fs::path& path) {
  static auto& by_path = *new std::map<fs::path, DeviceLibrary>;
  struct stat file = {};
  stat(path.c_str(), &file);
  DeviceLibrary now = {
      {file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec}};
  std::error_code ignored;
  DeviceLibrary& known = by_path[fs::weakly_canonical(path, ignored)];
  if (known.version == now.version) return known.library;
  known = std::move(now);
  known.library = SharedLibrary::Open({.name = path.filename(),
                                       .path = path,
                                       .context = user.context,
                                       .find_library = user.find_library,
                                       .role = SharedLibrary::Role::kDependency})
                      .value_or(nullptr);
  return known.library;
}

}  // namespace

void* FindLoaded(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle;
}

absl::StatusOr<Dependencies> Dependencies::Open(const SharedLibrary::Options& user,
                                                const ElfFile& elf) {
  const std::string origin = user.path.parent_path();
  Dependencies dependencies(
      elf, absl::StrReplaceAll(elf.search_path.text, {{"$ORIGIN", origin}, {"${ORIGIN}", origin}}));
  for (const ElfString& needed : elf.needed) {
    if (!IsRuntimeLibrary(needed.text)) FARCALL_RETURN_IF_ERROR(dependencies.Add(user, needed));
  }
  return dependencies;
}

absl::Status Dependencies::Add(const SharedLibrary::Options& user, const ElfString& needed) {
  const std::string& name = needed.text;
  absl::StatusOr<std::shared_ptr<SharedLibrary>> own = user.find_library(fs::path(name).filename());
  FARCALL_RETURN_IF_ERROR(WithContext(own.status(), Cat(user.name, " needs ", name)));
  if (*own != nullptr) {
    AddLibrary(needed, *std::move(own), /*on_path=*/false);
    return absl::OkStatus();
  }
  void* const loaded = FindLoaded(name);
  const SharedLibrary* const earlier =
      loaded != nullptr ? SharedLibrary::OfHandle(loaded) : nullptr;
  // One that the worker has for its own use, such as TVM's runtime, must not be loaded twice.
  const fs::path file = loaded == nullptr || earlier != nullptr ? Search(name) : fs::path();
  if (!file.empty()) {
    if (auto library = OpenDeviceLibrary(user, file)) {
      AddLibrary(needed, std::move(library), /*on_path=*/true);
    }
    return absl::OkStatus();
  }
  if (earlier != nullptr && earlier->is_superseded()) {
    return Failure(ErrorKind::kBadModule, user.name, " needs ", name,
                   ", but the session has released the last library of that name that it loaded; ",
                   "load it again, and keep it until ", user.name, " has been loaded");
  }
  if (void* system = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    handles_.push_back(system);  // It is never closed.
    NoteRuntimes(system);
  }
  return absl::OkStatus();
}

void Dependencies::AddLibrary(const ElfString& needed, std::shared_ptr<SharedLibrary> library,
                              bool on_path) {
  void* const loaded = FindLoaded(needed.text);
  need_renaming_ |=
      loaded != nullptr ? loaded != library->handle() : !on_path || library->is_copy();
  handles_.push_back(library->handle());
  found_.push_back({&needed, std::move(library)});
}

// As the dynamic linker does, before it turns to the system's folders. Empty if there is no file.
fs::path Dependencies::Search(const std::string& name) const {
  const char* variable = std::getenv("LD_LIBRARY_PATH");
  const std::string chosen = variable != nullptr ? variable : "";
  std::vector<std::string> folders = absl::StrSplit(
      elf_.has_runpath ? Cat(chosen, ":", search_path_) : Cat(search_path_, ":", chosen), ':',
      absl::SkipEmpty());
  if (absl::StrContains(name, '/')) folders = {"."};
  for (const std::string& folder : folders) {
    std::error_code ignored;
    fs::path file = fs::absolute(fs::path(folder) / name, ignored);
    if (access(file.c_str(), R_OK) == 0) return file;
  }
  return {};
}

std::vector<std::shared_ptr<SharedLibrary>> Dependencies::libraries() const {
  std::vector<std::shared_ptr<SharedLibrary>> libraries;
  libraries.reserve(found_.size());
  for (const Found& found : found_) libraries.push_back(found.library);
  return libraries;
}

void Dependencies::Rename(ElfEditor& editor) const {
  for (const auto& [needed, library] : found_) editor.Replace(*needed, library->loaded_path());
  if (search_path_ != elf_.search_path.text) editor.Replace(elf_.search_path, search_path_);
}

}  // namespace farcall::server
