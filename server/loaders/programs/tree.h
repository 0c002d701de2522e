// The files of one run of a program, in a folder of their own within the session's.
#ifndef FARCALL_SERVER_LOADERS_PROGRAMS_TREE_H_
#define FARCALL_SERVER_LOADERS_PROGRAMS_TREE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "common/posix/file.h"

namespace farcall::server::programs {

// A client can put and get only files that lie in the session's folder itself. This moves them to
// their places and back. The client's paths are absolute, and the tree stands for its root.
//
// A run owns it, and it is removed with the run. Failure is thrown.
class Tree {
 public:
  Tree();

  std::filesystem::path PlaceOf(const std::string& path) const;

  // `loose` is the name of a file in the session's folder.
  void AddFile(const std::string& loose, const std::string& path, bool executable) const;
  void AddFolder(const std::string& path) const;

  // If the worker has a root of its own, makes links there, so that the client's absolute paths
  // lead into the tree. A path that the device's own folders have taken is left to them. They
  // replace the links of any earlier tree.
  void LinkFromRoot() const;

  struct Collected {
    std::string path;   // From the one that was asked for. It is empty if that is the file itself.
    std::string loose;  // Empty for a folder.
    bool executable;
  };
  // Makes loose files of the regular ones at or under `path`. Links are left out.
  std::vector<Collected> Collect(const std::string& path);

 private:
  void LinkWithin(const std::filesystem::path& folder) const;

  const std::filesystem::path home_;
  const TemporaryFolder folder_;
  int collected_ = 0;
};

}  // namespace farcall::server::programs

#endif  // FARCALL_SERVER_LOADERS_PROGRAMS_TREE_H_
