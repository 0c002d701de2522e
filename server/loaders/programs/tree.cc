#include "server/loaders/programs/tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "server/ipc/programs.h"

namespace farcall::server::programs {
namespace {

namespace fs = std::filesystem;

void CheckCall(bool succeeded, std::string_view doing, const std::string& path) {
  if (!succeeded) ThrowIfError(ErrnoFailure(Cat(doing, " ", path)));
}

std::vector<fs::path>& LinksInRoot() {
  static std::vector<fs::path> links;
  return links;
}

bool IsInRootsFileSystem(const fs::path& folder) {
  struct stat root = {};
  struct stat about = {};
  return stat("/", &root) == 0 && lstat(folder.c_str(), &about) == 0 && S_ISDIR(about.st_mode) &&
         about.st_dev == root.st_dev;
}

}  // namespace

Tree::Tree() : home_(std::getenv("HOME")), folder_(ValueOrThrow(TemporaryFolder::Create(home_))) {}

void Tree::LinkFromRoot() const {
  if (getpid() != 1 || std::getenv(ipc::kNoNamespacesVariable) != nullptr) return;
  for (const fs::path& link : std::exchange(LinksInRoot(), {})) unlink(link.c_str());
  LinkWithin("/");
}

void Tree::LinkWithin(const fs::path& folder) const {
  for (const fs::directory_entry& entry : fs::directory_iterator(PlaceOf(folder))) {
    const fs::path path = folder / entry.path().filename();
    if (symlink(entry.path().c_str(), path.c_str()) == 0) {
      LinksInRoot().push_back(path);
    } else if (entry.is_directory() && IsInRootsFileSystem(path)) {
      LinkWithin(path);
    }
  }
}

fs::path Tree::PlaceOf(const std::string& path) const {
  return folder_.path() / (fs::path("/") / path).lexically_normal().relative_path();
}

void Tree::AddFile(const std::string& loose, const std::string& path, bool executable) const {
  const fs::path source = home_ / fs::path(loose).filename();
  const fs::path place = PlaceOf(path);
  ThrowIfError(MakeFolders(place.parent_path()));
  if (!executable)
    return CheckCall(rename(source.c_str(), place.c_str()) == 0, "cannot place", path);
  // The sandbox may forbid chmod, so a program is copied to a file that is made executable.
  const Fd copy(open(place.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU));
  CheckCall(copy.valid(), "cannot place", path);
  ThrowIfError(WriteAll(copy.get(), ValueOrThrow(Mapping::OfFile(source)).view()));
  unlink(source.c_str());
}

void Tree::AddFolder(const std::string& path) const { ThrowIfError(MakeFolders(PlaceOf(path))); }

std::vector<Tree::Collected> Tree::Collect(const std::string& path) {
  const fs::path top = PlaceOf(path);
  std::vector<Collected> found;
  const auto add = [&](const fs::path& place, const std::string& relative) {
    const fs::file_status status = fs::symlink_status(place);
    if (fs::is_directory(status)) found.push_back({relative, "", false});
    if (!fs::is_regular_file(status)) return;
    const std::string loose = Cat(folder_.path().filename().string(), "-", collected_++);
    CheckCall(link(place.c_str(), (home_ / loose).c_str()) == 0, "cannot fetch", place.filename());
    found.push_back(
        {relative, loose, (status.permissions() & fs::perms::owner_exec) != fs::perms::none});
  };
  add(top, "");
  if (!fs::is_directory(fs::symlink_status(top))) return found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(top)) {
    add(entry.path(), entry.path().lexically_relative(top));
  }
  return found;
}

}  // namespace farcall::server::programs
