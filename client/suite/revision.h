// An earlier revision of a suite's code, in a temporary folder. Failure is thrown as a
// farcall::Error.
#ifndef FARCALL_CLIENT_SUITE_REVISION_H_
#define FARCALL_CLIENT_SUITE_REVISION_H_

#include <optional>
#include <string>

#include "client/suite/flag_paths.h"
#include "client/suite/git.h"
#include "common/posix/file.h"
#include "farcall/suite.h"

namespace farcall::suite {

// One run owns it. It never changes, so any thread may call it.
class Revision {
 public:
  // Copies the revision's files out of the suite's repository, and runs the suite's `build`.
  Revision(const Suite& suite, const std::string& name);

  // "main (3fa2c19)"
  const std::string& label() const { return label_; }

  // The module as it was, or null if its file has been added since. It throws if a part of its code
  // is not in git, since both sides would then run the same.
  std::optional<ModuleSpec> Earlier(const ModuleSpec& module) const;

 private:
  // Null if it has been added since. A path outside the repository stays as it is.
  std::optional<std::filesystem::path> Earlier(const std::filesystem::path& path,
                                               PathUse use) const;
  // From the repository's root, or null if it is not under that.
  std::optional<std::filesystem::path> Inside(const std::filesystem::path& path) const;

  void RedirectLinks() const;

  const Repository repository_;
  const TemporaryFolder copy_;
  std::string label_;
  std::map<std::filesystem::path, std::filesystem::path> former_paths_;
};

// The suite's folder, or else the working folder.
inline std::filesystem::path FolderOf(const Suite& suite) {
  return suite.folder.empty() ? "." : suite.folder;
}

}  // namespace farcall::suite

#endif  // FARCALL_CLIENT_SUITE_REVISION_H_
