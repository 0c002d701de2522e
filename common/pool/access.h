// Where an etcd cluster is, and what to show it.
#ifndef FARCALL_COMMON_POOL_ACCESS_H_
#define FARCALL_COMMON_POOL_ACCESS_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/credentials/folder.h"
#include "common/wire/address.h"

namespace farcall::etcd {

// Beside the TLS files of credentials/folder.h. They are named as in a Kubernetes secret too.
inline constexpr char kUserFile[] = "username";
inline constexpr char kPasswordFile[] = "password";

struct Access {
  // `endpoints` are joined by commas, each [http[s]://]HOST[:PORT]. `folder` may be empty. It
  // refuses a password that would cross a network in clear text.
  static absl::StatusOr<Access> Read(const std::string& endpoints,
                                     const std::filesystem::path& folder);

  std::vector<wire::Address> endpoints;
  bool tls = false;
  std::optional<std::string> authority;  // PEM. Without one, TLS trusts what the system does.
  std::optional<credentials::KeyPair> own;
  std::string user;
  std::string password;
};

}  // namespace farcall::etcd

#endif  // FARCALL_COMMON_POOL_ACCESS_H_
