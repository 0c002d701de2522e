// Reads a git repository through the `git` program. Nothing here writes to the repository, its
// index or its working tree. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_SUITE_GIT_H_
#define FARCALL_CLIENT_SUITE_GIT_H_

#include <filesystem>
#include <map>
#include <string>

namespace farcall::suite {

// A plain value, which any thread may use.
class Repository {
 public:
  // The one that `folder` is in.
  explicit Repository(const std::filesystem::path& folder);

  // The top of the working tree, with no links in it.
  const std::filesystem::path& root() const { return root_; }

  // The full name of the commit that `revision` means.
  std::string Resolve(const std::string& revision) const;
  // Writes the commit's files into `folder`, with those of each submodule that is checked out.
  void Export(const std::string& commit, const std::filesystem::path& folder) const;

  // For each file that has been renamed since the commit, and is in the index, the path that it
  // had.
  std::map<std::filesystem::path, std::filesystem::path> FormerPaths(
      const std::string& commit) const;

  // Both take a path from the root.
  bool Tracks(const std::filesystem::path& path) const;
  bool Ignores(const std::filesystem::path& path) const;

 private:
  std::filesystem::path root_;
};

}  // namespace farcall::suite

#endif  // FARCALL_CLIENT_SUITE_GIT_H_
