// Finds out which user of this machine is at the other end of a connection.
#ifndef FARCALL_SERVER_GATEWAY_AUTH_LOCAL_USER_H_
#define FARCALL_SERVER_GATEWAY_AUTH_LOCAL_USER_H_

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/value/status.h"

namespace farcall::server {

// The user who made the other end of a Unix socket or of a TCP connection over loopback. It is
// nullopt if the kernel does not say for certain. Any thread may call these functions.
std::optional<uid_t> UserAtOtherEnd(int connection);

// Takes a name or a number. A number needs no entry in the user database, as in a container.
absl::StatusOr<uid_t> ParseUser(const std::string& text);

// The user's name, or the number of one who has no name.
std::string NameOfUser(uid_t user);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_AUTH_LOCAL_USER_H_
