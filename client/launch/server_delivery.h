// Sees that a device has the right server, within the login that then starts it.
//
// The right one is that of this client's archive, which is sent unless the device has it. Each
// archive gets a folder of its own there, which appears whole or not at all and never changes, so
// nothing that is running is touched. The folder is named by a digest, since many builds share a
// version. A client with no archive uses the server that `farcall deploy` installed, or that is on
// the device's PATH.
#ifndef FARCALL_CLIENT_LAUNCH_SERVER_DELIVERY_H_
#define FARCALL_CLIENT_LAUNCH_SERVER_DELIVERY_H_

#include <string>

#include "client/launch/ssh.h"

namespace farcall::client {

// The device's side, as the first part of an SshScript. After it, `farcall-server` is on the PATH.
std::string FindServerScript();

// This side. It returns when the script needs no more input.
absl::Status DeliverServer(const SshScript& script);

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_LAUNCH_SERVER_DELIVERY_H_
