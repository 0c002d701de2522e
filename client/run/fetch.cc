#include "client/run/fetch.h"

#include "absl/strings/escaping.h"
#include "client/run/shipment.h"
#include "common/posix/file.h"

namespace farcall::run {

namespace fs = std::filesystem;

fs::path DestinationOf(const fs::path& top, const fs::path& relative) {
  fs::path destination = top;
  for (const fs::path& part : relative) {
    std::error_code ignored;
    // A link that is the last part is replaced, and not followed.
    const bool is_through_link = destination != top && fs::is_symlink(destination, ignored);
    if (part == ".." || part.has_root_path() || part.string().find('\0') != std::string::npos ||
        is_through_link) {
      throw Error(ErrorKind::kRefused, Cat("cannot fetch '", absl::CEscape(relative.string()),
                                           "': it would land outside ", top.string()));
    }
    destination /= part;
  }
  return destination;
}

bool Fetch(Session& session, const StagedProgram& staged, const fs::path& path) {
  const auto entries =
      staged.programs()["collect"](staged.run(), PlaceOf(path).string()).As<std::vector<List>>();
  for (const List& entry : entries) {
    const auto loose = entry[0].As<std::string>();
    const fs::path destination = DestinationOf(PlaceOf(path), entry[1].As<std::string>());
    ThrowIfError(MakeFolders(loose.empty() ? destination : destination.parent_path()));
    if (loose.empty()) continue;
    const bool is_program = destination == staged.place() && destination != PlaceOf(path);
    if (!is_program) session.GetFile(loose, destination);
    session.RemoveFile(loose);
    std::error_code ignored;
    if (!is_program && entry[2].As<bool>())
      fs::permissions(destination, fs::perms::owner_exec, fs::perm_options::add, ignored);
  }
  return !entries.empty();
}

}  // namespace farcall::run
