#include "common/pool/access.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace farcall::etcd {
namespace {

constexpr int kEtcdPort = 2379;

// Empty if there is no such file. Spaces are kept, because a password may have them.
absl::StatusOr<std::string> ReadLine(const std::filesystem::path& path) {
  FARCALL_ASSIGN_OR_RETURN(std::optional<std::string> text, credentials::ReadIfThere(path));
  if (!text) return "";
  text->erase(text->find_last_not_of("\r\n") + 1);
  if (text->empty() || std::ranges::any_of(*text, absl::ascii_iscntrl)) {
    return BadArgument(path.string(), " must hold one line of UTF-8 text");
  }
  return *std::move(text);
}

absl::Status ReadSecrets(const std::filesystem::path& folder, Access& access) {
  if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) {
    return BadArgument(folder.string(), " is not a folder of credentials for etcd");
  }
  FARCALL_ASSIGN_OR_RETURN(access.authority,
                           credentials::ReadAuthority(folder / credentials::kAuthorityFile));
  FARCALL_ASSIGN_OR_RETURN(access.own, credentials::ReadKeyPair(folder));
  FARCALL_ASSIGN_OR_RETURN(access.user, ReadLine(folder / kUserFile));
  FARCALL_ASSIGN_OR_RETURN(access.password, ReadLine(folder / kPasswordFile));
  absl::StripAsciiWhitespace(&access.user);
  if (access.user.empty() != access.password.empty()) {
    return BadArgument(folder.string(), " must have both ", kUserFile, " and ", kPasswordFile,
                       ", or neither");
  }
  access.tls = access.authority || access.own;
  if (access.tls || !access.user.empty()) return absl::OkStatus();
  return BadArgument(folder.string(), " has no credentials for etcd: none of ",
                     credentials::kAuthorityFile, ", ", credentials::kCertificateFile, " and ",
                     kUserFile);
}

}  // namespace

absl::StatusOr<Access> Access::Read(const std::string& endpoints,
                                    const std::filesystem::path& folder) {
  Access access;
  if (!folder.empty()) FARCALL_RETURN_IF_ERROR(ReadSecrets(folder, access));
  bool plain = false;
  for (const absl::string_view written : absl::StrSplit(endpoints, ',')) {
    absl::string_view text = absl::StripSuffix(absl::StripAsciiWhitespace(written), "/");
    access.tls |= absl::ConsumePrefix(&text, "https://");
    plain |= absl::ConsumePrefix(&text, "http://");
    const bool has_port = text.find(':', text.rfind(']') + 1) != absl::string_view::npos;
    const auto address = wire::Address::Parse(has_port ? Cat(text) : Cat(text, ":", kEtcdPort));
    if (!address.ok() || !address->socket.empty()) {
      return BadArgument("'", written, "' is not an endpoint of etcd: write HOST:PORT, and join ",
                         "several with commas");
    }
    access.endpoints.push_back(*address);
  }
  if (plain && access.tls) {
    return BadArgument("an endpoint of etcd says http://, but the credentials or another endpoint ",
                       "ask for TLS");
  }
  for (const wire::Address& endpoint : access.endpoints) {
    if (access.password.empty() || access.tls || endpoint.IsSurelyLocal()) continue;
    return BadArgument("refusing to send a password to ", endpoint.ToString(), " in clear text; ",
                       "put etcd's ", credentials::kAuthorityFile, " in ", folder.string());
  }
  return access;
}

}  // namespace farcall::etcd
