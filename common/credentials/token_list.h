// A server's list of tokens. It holds their hashes, so reading it lets nobody in.
//
//   format 1
//   # NAME sha256:HEX [preloaded-only] [revoked]
//   alice sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
#ifndef FARCALL_COMMON_CREDENTIALS_TOKEN_LIST_H_
#define FARCALL_COMMON_CREDENTIALS_TOKEN_LIST_H_

#include <map>
#include <string>
#include <string_view>

#include "common/value/status.h"

namespace farcall::credentials {

struct ListedToken {
  std::string name;
  bool preloaded_only = false;
  bool revoked = false;
};

// By HashOfToken.
using TokenList = std::map<std::string, ListedToken>;

inline constexpr char kEmptyTokenList[] =
    "format 1\n"
    "# NAME sha256:HEX [preloaded-only] [revoked]\n";

// An error names the line, and does not quote it.
absl::StatusOr<TokenList> ParseTokenList(std::string_view text);
std::string LineOfTokenList(const std::string& name, std::string_view token, bool preloaded_only);

// SHA-256, in lower-case hex.
std::string HashOfToken(std::string_view token);

// A name also names a folder and a certificate.
bool IsClientName(std::string_view name);
inline constexpr char kClientNameRule[] =
    "a name has 1 to 64 letters, digits, '.', '_', '-' and '@', and begins with a letter or digit";

}  // namespace farcall::credentials

#endif  // FARCALL_COMMON_CREDENTIALS_TOKEN_LIST_H_
