// What farcall deploy sends to a device. install.sh unpacks it there.
#ifndef FARCALL_CLIENT_CLI_DEPLOY_BUNDLE_H_
#define FARCALL_CLIENT_CLI_DEPLOY_BUNDLE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "common/posix/file.h"

namespace farcall::cli {

// A temporary folder that one thread fills and then sends. Failure is thrown as a farcall::Error.
// `architecture` is as an archive's name has it.
class Bundle {
 public:
  // Refuses a name that --with does not know.
  static void CheckRuntime(const std::string& name);

  Bundle();

  // `from` is an archive, a folder of them, or empty for this client's own. Returns the name of
  // the archive's top folder.
  std::string AddArchive(const std::filesystem::path& from, const std::string& architecture);
  // Fetches the makers' wheels with this machine's pip, and takes the libraries from them.
  void AddRuntime(const std::string& name, const std::string& architecture);
  void AddSetting(const std::string& name, const std::vector<std::string>& words);
  void AddCredentials(const std::filesystem::path& server_folder);

  // Writes it as a tar file.
  void SendTo(const Fd& output) const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> members_ = {"archive.tar.gz", "runtimes", "settings", "service"};
};

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_DEPLOY_BUNDLE_H_
