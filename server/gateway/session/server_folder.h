// The folder in which one running server keeps the folders of its sessions.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SERVER_FOLDER_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SERVER_FOLDER_H_

#include <filesystem>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "common/posix/file.h"

namespace farcall::server {

// It is CACHE/sessions/farcall-XXXXXX. The server holds a lock on it, which tells other servers
// that it is in use. The Gateway owns it, and any thread may call it. Destroying it removes the
// folder.
class ServerFolder {
 public:
  // Also removes the folders that killed servers have left.
  static absl::StatusOr<std::unique_ptr<ServerFolder>> Create(const std::filesystem::path& cache);

  const std::filesystem::path& path() const { return folder_.path(); }

  // Makes the folder again if someone has deleted it.
  absl::Status Restore();

 private:
  ServerFolder(TemporaryFolder folder, Fd lock)
      : lock_(std::move(lock)), folder_(std::move(folder)) {}

  absl::Mutex mutex_;
  Fd lock_ ABSL_GUARDED_BY(mutex_);  // Before `folder_`, so that it is held until that has gone.
  const TemporaryFolder folder_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SERVER_FOLDER_H_
