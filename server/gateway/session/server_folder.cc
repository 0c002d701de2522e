#include "server/gateway/session/server_folder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "server/gateway/base/config.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

// The descriptor is not valid if another process has the lock.
Fd TryLock(const fs::path& folder) {
  Fd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return flock(lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Fd();
}

// Servers hold this while they make a folder or remove others', so that none is removed before it
// has been locked. The holder may have been stopped, so this gives up in the end.
Fd LockParent(const fs::path& parent) {
  const Clock::time_point end = Clock::now() + std::chrono::seconds(2);
  Fd lock = TryLock(parent);
  while (!lock.valid() && errno == EWOULDBLOCK && Clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock = TryLock(parent);
  }
  return lock;
}

// A server that was killed could not remove its folder, but its lock went with it. Only a name that
// TemporaryFolder gives counts, since --cache-dir may have had a "sessions" of the owner's own.
void RemoveLeftovers(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator next(parent, error), end; next != end; next.increment(error)) {
    if (fnmatch("farcall-??????", next->path().filename().c_str(), 0) != 0) continue;
    if (TryLock(*next).valid()) fs::remove_all(*next, error);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServerFolder>> ServerFolder::Create(const fs::path& cache) {
  // Beside the cache's content, because uploads enter that as hard links.
  const fs::path parent = cache / kSessionsFolder;
  FARCALL_RETURN_IF_ERROR(MakeFolders(parent));
  const Fd one_at_a_time = LockParent(parent);
  if (one_at_a_time.valid()) RemoveLeftovers(parent);
  FARCALL_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create(parent));
  Fd lock = TryLock(folder.path());
  return std::unique_ptr<ServerFolder>(new ServerFolder(std::move(folder), std::move(lock)));
}

absl::Status ServerFolder::Restore() {
  const absl::MutexLock lock(&mutex_);
  struct stat locked = {};
  struct stat named = {};
  if (stat(path().c_str(), &named) == 0 && fstat(lock_.get(), &locked) == 0 &&
      named.st_dev == locked.st_dev && named.st_ino == locked.st_ino) {
    return absl::OkStatus();
  }
  FARCALL_RETURN_IF_ERROR(MakeFolders(path().parent_path()));
  const Fd one_at_a_time = LockParent(path().parent_path());
  FARCALL_RETURN_IF_ERROR(MakeFolders(path()));
  lock_ = TryLock(path());
  return absl::OkStatus();
}

}  // namespace farcall::server
