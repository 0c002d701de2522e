// What a client shows a server, and whom it trusts.
#ifndef FARCALL_CLIENT_TRANSPORT_CREDENTIALS_H_
#define FARCALL_CLIENT_TRANSPORT_CREDENTIALS_H_

#include <filesystem>
#include <optional>
#include <string>

#include "common/credentials/folder.h"
#include "common/wire/address.h"

namespace farcall::client {

struct Credentials {
  // Reads `folder`, or else $FARCALL_CREDENTIALS, and $FARCALL_TOKEN. It refuses to give a token
  // that would reach `server` in clear text over a network.
  static absl::StatusOr<Credentials> Read(std::filesystem::path folder,
                                          const wire::Address& server);

  std::filesystem::path folder;
  std::optional<std::string> authority;  // PEM. With one, the connection uses TLS.
  std::optional<credentials::KeyPair> own;
  std::string token;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_TRANSPORT_CREDENTIALS_H_
