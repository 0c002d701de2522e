#include "server/gateway/executor/machine_lock.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>

namespace farcall::server {
namespace {

// Calls `bind` or `connect` on a new socket. If it fails, the result is not valid, and errno is
// set.
Fd OpenAbstractSocket(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t length = 1 + name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  Fd opened(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!opened.valid() || attach(opened.get(), reinterpret_cast<const sockaddr*>(&address),
                                offsetof(sockaddr_un, sun_path) + length) == 0) {
    return opened;
  }
  const int error = errno;
  opened = Fd();
  errno = error;
  return opened;
}

// The result is not valid if another has the name. It listens only so that others can ask who it
// is.
absl::StatusOr<Fd> TakeName(const std::string& name) {
  Fd taken = OpenAbstractSocket(name, bind);
  if (taken.valid() ? listen(taken.get(), SOMAXCONN) == 0 : errno == EADDRINUSE) return taken;
  return ErrnoFailure("cannot take the lock by which private servers take turns");
}

}  // namespace

absl::StatusOr<bool> MachineLock::TryAcquire() {
  if (held_.valid()) return true;
  if (!next_.valid()) {
    FARCALL_ASSIGN_OR_RETURN(next_, TakeName(next_name()));
    if (!next_.valid()) return false;
  }
  FARCALL_ASSIGN_OR_RETURN(held_, TakeName(name_));
  if (held_.valid()) StopWaiting();
  return held_.valid();
}

bool MachineLock::IsWanted() const {
  const absl::StatusOr<Fd> free = TakeName(next_name());
  return free.ok() && !free->valid();
}

std::optional<std::string> MachineLock::WhoIsAhead() const {
  if (held_.valid()) return std::nullopt;
  Fd other = OpenAbstractSocket(name_, connect);
  if (!other.valid() && !next_.valid()) other = OpenAbstractSocket(next_name(), connect);
  ucred who = {};
  socklen_t size = sizeof(who);
  if (getsockopt(other.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) != 0) return "another process";
  return Cat("process ", who.pid, " of user ", who.uid);
}

}  // namespace farcall::server
