// A folder of credentials, a server's or a client's. docs/security.md says what each file does.
//
// No error of this folder's code quotes a file's contents, because they may be a secret.
#ifndef FARCALL_COMMON_CREDENTIALS_FOLDER_H_
#define FARCALL_COMMON_CREDENTIALS_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>

#include "common/value/status.h"

namespace farcall::credentials {

// The TLS files are named as in a Kubernetes secret, so that one can be mounted as it is.
inline constexpr char kCertificateFile[] = "tls.crt";
inline constexpr char kKeyFile[] = "tls.key";
// A client's.
inline constexpr char kAuthorityFile[] = "ca.crt";
inline constexpr char kTokenFile[] = "token";
// A server's.
inline constexpr char kClientAuthorityFile[] = "client-ca.crt";
inline constexpr char kTokenListFile[] = "tokens";

// What `farcall keygen` makes in its DIR. The last has a folder for each client.
inline constexpr char kAuthorityFolder[] = "authority";
inline constexpr char kServerFolder[] = "server";
inline constexpr char kClientsFolder[] = "clients";

// A token travels in this header, after this prefix.
inline constexpr char kTokenHeader[] = "authorization";
inline constexpr char kTokenPrefix[] = "Bearer ";

// Both are PEM.
struct KeyPair {
  std::string certificates;
  std::string key;
};

absl::Status RequireFolder(const std::filesystem::path& folder);

// A file's text, without a byte order mark. It is nullopt only if nothing has that name: a file
// that cannot be read, or a broken link, must not turn a check off.
absl::StatusOr<std::optional<std::string>> ReadIfThere(const std::filesystem::path& path);

// The same, for a file that must hold certificates.
absl::StatusOr<std::optional<std::string>> ReadAuthority(const std::filesystem::path& path);

// The folder's certificate and key, checked against each other. It is nullopt if it has neither.
absl::StatusOr<std::optional<KeyPair>> ReadKeyPair(const std::filesystem::path& folder);

}  // namespace farcall::credentials

#endif  // FARCALL_COMMON_CREDENTIALS_FOLDER_H_
