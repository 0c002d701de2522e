#include "client/run/libraries.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/compile/compile.h"
#include "client/prototypes/elf_image.h"

namespace farcall::run {
namespace {

namespace fs = std::filesystem;

using prototypes::ElfImage;
using Names = std::vector<std::string>;

// These work only with the dynamic linker that they came with, which is the device's.
bool IsPartOfGlibc(const std::string& name) {
  constexpr std::string_view kPrefixes[] = {"ld-",          "libc.so",    "libdl.so",
                                            "libm.so",      "libmvec.so", "libpthread.so",
                                            "libresolv.so", "librt.so",   "libutil.so"};
  return std::ranges::any_of(kPrefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

void AddFolders(const std::string& search_path, std::vector<fs::path>& folders) {
  for (const absl::string_view folder : absl::StrSplit(search_path, ':', absl::SkipEmpty()))
    folders.emplace_back(Cat(folder));
}

// Where distributions and their cross toolchains keep a target's libraries.
std::vector<fs::path> SystemFolders(const std::string& triple, const fs::path& sysroot) {
  std::vector<fs::path> folders;
  for (const fs::path& root : {sysroot, fs::path("/")}) {
    if (root.empty()) continue;
    folders.insert(folders.end(),
                   {root / "usr/local/lib", root / "usr/lib" / triple, root / "lib" / triple,
                    root / "usr" / triple / "lib", root / "usr/lib64", root / "usr/lib"});
  }
  return folders;
}

class LibraryFinder {
 public:
  LibraryFinder(const ServerInfo& server, const fs::path& sysroot)
      : server_(server), system_folders_(SystemFolders(server.triple, sysroot)) {
    if (const char* search_path = std::getenv("LD_LIBRARY_PATH"))
      AddFolders(search_path, own_folders_);
  }

  // Follows what the file needs, as far as that is the program's own.
  void Follow(const fs::path& file) {
    const std::unique_ptr<ElfImage> image = ElfImage::OfFile(file);
    if (image == nullptr) return;
    const std::string origin = fs::canonical(file).parent_path();
    for (const int tag : {DT_RPATH, DT_RUNPATH}) {
      for (const std::string& search_path : image->DynamicStrings(tag)) {
        AddFolders(absl::StrReplaceAll(search_path, {{"$ORIGIN", origin}, {"${ORIGIN}", origin}}),
                   own_folders_);
      }
    }
    for (const std::string& name : image->DynamicStrings(DT_NEEDED)) {
      if (IsPartOfGlibc(name) || !seen_.insert(name).second) continue;
      if (!Take(name, own_folders_)) undecided_.push_back(name);
    }
  }

  // The names that the device is to be asked about.
  std::vector<std::string> TakeUndecided() { return std::exchange(undecided_, {}); }

  bool TakeFromSystem(const std::string& name) { return Take(name, system_folders_); }
  const std::map<std::string, fs::path>& found() const { return found_; }

 private:
  bool Take(const std::string& name, const std::vector<fs::path>& folders) {
    const auto folder = std::ranges::find_if(folders, [&](const fs::path& each) {
      return ElfImage::OfFile(each / name) != nullptr &&
             compile::CheckMachine(each / name, name, server_).ok();
    });
    if (folder == folders.end()) return false;
    Follow(found_[name] = *folder / name);
    return true;
  }

  const ServerInfo& server_;
  const std::vector<fs::path> system_folders_;
  std::vector<fs::path> own_folders_;
  std::set<std::string> seen_;
  std::vector<std::string> undecided_;
  std::map<std::string, fs::path> found_;
};

}  // namespace

Names NeededBy(const fs::path& file) {
  const std::unique_ptr<ElfImage> image = ElfImage::OfFile(file);
  return image == nullptr ? Names() : image->DynamicStrings(DT_NEEDED);
}

std::map<std::string, fs::path> FindLibraries(Session& session, const Module& programs,
                                              const fs::path& program, const fs::path& sysroot) {
  // The first question shares its round trip with the server's welcome.
  Names asked = NeededBy(program);
  std::erase_if(asked, IsPartOfGlibc);
  Names missing;
  if (!asked.empty()) missing = programs["missing_libraries"](asked).As<Names>();
  const ServerInfo server = session.Info();
  ThrowIfError(compile::CheckMachine(program, program, server));
  LibraryFinder finder(server, sysroot);
  finder.Follow(program);
  for (Names names; !(names = finder.TakeUndecided()).empty();) {
    const auto was_asked = [&](const std::string& name) {
      return std::ranges::count(asked, name) != 0;
    };
    if (!std::ranges::all_of(names, was_asked)) {
      asked = names;
      missing = programs["missing_libraries"](asked).As<Names>();
    }
    for (const std::string& name : names) {
      if (std::ranges::count(missing, name) == 0 || finder.TakeFromSystem(name)) continue;
      throw Error(ErrorKind::kBadModule,
                  Cat(program.filename().string(), " needs ", name,
                      ", which the device lacks, and this machine has none for ", server.triple,
                      "; put its folder in LD_LIBRARY_PATH, or give a sysroot"));
    }
  }
  return finder.found();
}

}  // namespace farcall::run
