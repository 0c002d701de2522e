#include "client/transport/credentials.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"

namespace farcall::client {
namespace {

constexpr char kTokenVariable[] = "FARCALL_TOKEN";

std::string VariableOrEmpty(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::string> TokenIn(std::string text, const std::string& source) {
  // Far below gRPC's limit on headers.
  constexpr size_t kLongestToken = 1024;
  absl::StripAsciiWhitespace(&text);
  if (!text.empty() && text.size() <= kLongestToken &&
      std::ranges::all_of(text, absl::ascii_isgraph)) {
    return text;
  }
  return BadArgument(source, " must hold one token, of 1 to ", kLongestToken,
                     " printable ASCII characters with no space");
}

absl::Status ReadFolder(Credentials& read) {
  FARCALL_RETURN_IF_ERROR(credentials::RequireFolder(read.folder));
  FARCALL_ASSIGN_OR_RETURN(read.authority,
                           credentials::ReadAuthority(read.folder / credentials::kAuthorityFile));
  FARCALL_ASSIGN_OR_RETURN(read.own, credentials::ReadKeyPair(read.folder));
  const std::filesystem::path path = read.folder / credentials::kTokenFile;
  FARCALL_ASSIGN_OR_RETURN(const std::optional<std::string> text, credentials::ReadIfThere(path));
  if (!read.authority && (read.own || !text)) {
    return BadArgument(read.folder.string(), " has no ", credentials::kAuthorityFile,
                       "; give a client's folder, such as DIR/clients/NAME of farcall keygen");
  }
  if (text) {
    FARCALL_ASSIGN_OR_RETURN(read.token, TokenIn(*text, path.string()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Credentials> Credentials::Read(std::filesystem::path folder,
                                              const wire::Address& server) {
  Credentials read = {.folder = std::move(folder)};
  if (read.folder.empty()) read.folder = VariableOrEmpty("FARCALL_CREDENTIALS");
  if (!read.folder.empty()) FARCALL_RETURN_IF_ERROR(ReadFolder(read));
  if (std::string text = VariableOrEmpty(kTokenVariable); !text.empty()) {
    FARCALL_ASSIGN_OR_RETURN(read.token, TokenIn(std::move(text), kTokenVariable));
  }
  if (read.token.empty() || read.authority || server.IsSurelyLocal()) return read;
  return BadArgument("refusing to send a token to ", server.ToString(), " in clear text; give a ",
                     "folder of credentials that has ", credentials::kAuthorityFile,
                     ", so that the connection uses TLS");
}

}  // namespace farcall::client
