#include "server/gateway/auth/authenticator.h"

#include <unistd.h>

#include "absl/strings/match.h"
#include "server/gateway/auth/local_user.h"
#include "server/gateway/base/log.h"

namespace farcall::server {
namespace {

// Enough of a hash that no two credentials share a folder of the cache.
constexpr size_t kCredentialDigits = 32;

template <typename... Pieces>
absl::Status Unauthenticated(const Pieces&... why) {
  return absl::UnauthenticatedError(Cat(why...));
}

absl::Status Revoked(const std::string& name) {
  return Unauthenticated("the token '", name,
                         "' has been revoked; ask the server's owner for another");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Authenticator>> Authenticator::Create(
    const std::filesystem::path& folder) {
  auto authenticator = std::make_unique<Authenticator>();
  if (folder.empty()) return authenticator;
  FARCALL_RETURN_IF_ERROR(credentials::RequireFolder(folder));
  FARCALL_ASSIGN_OR_RETURN(authenticator->key_pair_, credentials::ReadKeyPair(folder));
  if (authenticator->key_pair_ && std::filesystem::canonical(folder).filename() == "authority") {
    return BadArgument(folder.string(), " holds the key that signs certificates, which no server ",
                       "should have; give DIR/server of farcall keygen");
  }
  authenticator->folder_ = folder;
  FARCALL_ASSIGN_OR_RETURN(const auto authority,
                           credentials::ReadAuthority(folder / credentials::kClientAuthorityFile));
  if (authority) authenticator->authorities_ = credentials::ParseCertificates(*authority);
  FARCALL_ASSIGN_OR_RETURN(const auto tokens,
                           credentials::ReadIfThere(folder / credentials::kTokenListFile));
  if (tokens) {
    authenticator->token_path_ = folder / credentials::kTokenListFile;
    const absl::MutexLock lock(&authenticator->mutex_);
    FARCALL_RETURN_IF_ERROR(authenticator->ReadTokens());
  }
  if (!authenticator->key_pair_ && (authority || !tokens)) {
    return BadArgument(folder.string(), " has no ", credentials::kCertificateFile,
                       "; give a server's folder, such as DIR/server of farcall keygen");
  }
  return authenticator;
}

void Authenticator::AdmitOnlyUsers(std::set<uid_t> others) {
  users_ = std::move(others);
  users_.insert(geteuid());
  user_refusal_ =
      Unauthenticated("the server admits only its own user, ", NameOfUser(geteuid()),
                      ", and those that it was given with --allow-user; ask its owner to ",
                      "add you, or start a server of your own");
}

absl::Status Authenticator::ReadTokens() {
  FARCALL_ASSIGN_OR_RETURN(std::optional<std::string> text, credentials::ReadIfThere(token_path_));
  if (!text) return BadArgument(token_path_.string(), " is gone");
  if (text == token_text_) return absl::OkStatus();
  absl::StatusOr<credentials::TokenList> list = credentials::ParseTokenList(*text);
  FARCALL_RETURN_IF_ERROR(WithContext(list.status(), token_path_.string()));
  for (auto& [hash, token] : tokens_) token.revoked = true;
  list->merge(tokens_);
  tokens_ = *std::move(list);
  if (std::exchange(token_text_, std::move(text))) Log(Level::kInfo, "tokens_changed");
  return absl::OkStatus();
}

void Authenticator::Refresh() {
  if (!wants_token()) return;
  const absl::MutexLock lock(&mutex_);
  const absl::Status fault = ReadTokens();
  if (std::exchange(token_fault_, fault) == fault || fault.ok()) return;
  Log(Level::kError, "tokens_damaged", {{"message", Cat(fault.message())}});
}

absl::StatusOr<Caller> Authenticator::Admit(const ShownCredentials& shown) {
  // The owner may be counting on it to shut someone out.
  if (std::error_code ignored;
      !wants_token() && !folder_.empty() &&
      std::filesystem::exists(folder_ / credentials::kTokenListFile, ignored)) {
    return Failure(ErrorKind::kUnavailable, "the server was started without a list of tokens and ",
                   "now has one; its owner must restart it");
  }
  Caller caller;
  if (wants_certificate()) {
    if (shown.certificates.empty()) {
      return Unauthenticated(
          "the server needs a client certificate; give a folder of credentials that ", "has ",
          credentials::kCertificateFile, " and ", credentials::kKeyFile);
    }
    const auto chain = credentials::ParseCertificates(shown.certificates);
    if (const absl::Status fault = credentials::VerifyClient(chain, authorities_); !fault.ok()) {
      return Unauthenticated("the server does not trust the client's certificate: ",
                             fault.message());
    }
    const std::string hash = credentials::HashOfToken(credentials::ToPem(chain.front()));
    caller.credential = Cat("certificate-", hash.substr(0, kCredentialDigits));
    caller.name = shown.common_name.empty() ? caller.credential : shown.common_name;
  }
  if (wants_token()) FARCALL_RETURN_IF_ERROR(AdmitToken(shown.authorization, caller));
  return caller;
}

absl::Status Authenticator::AdmitToken(const std::string& authorization, Caller& caller) {
  const absl::string_view prefix = credentials::kTokenPrefix;
  if (!absl::StartsWithIgnoreCase(authorization, prefix)) {
    return Unauthenticated(
        "the server needs a token; give a folder of credentials that has one, or set ",
        "FARCALL_TOKEN");
  }
  // Only hashes are compared, so the time that it takes tells nothing of a token.
  caller.token_hash = credentials::HashOfToken(authorization.substr(prefix.size()));
  Refresh();
  const absl::MutexLock lock(&mutex_);
  // The edit that damaged the list may have been meant to revoke this very token.
  if (!token_fault_.ok()) {
    return Failure(ErrorKind::kUnavailable,
                   "the server cannot read its list of tokens; its log says why");
  }
  const auto found = tokens_.find(caller.token_hash);
  if (found == tokens_.end())
    return Unauthenticated("the token is wrong: the server does not list it");
  if (found->second.revoked) return Revoked(found->second.name);
  caller.name = found->second.name;
  caller.credential = Cat("token-", caller.token_hash.substr(0, kCredentialDigits));
  caller.preloaded_only = found->second.preloaded_only;
  return absl::OkStatus();
}

absl::Status Authenticator::Review(const Caller& caller) {
  if (!wants_token()) return absl::OkStatus();
  const absl::MutexLock lock(&mutex_);
  const credentials::ListedToken& token = tokens_.at(caller.token_hash);
  if (token.revoked) return Revoked(caller.name);
  if (!token.preloaded_only || caller.preloaded_only) return absl::OkStatus();
  return Unauthenticated("the token '", caller.name, "' has been limited to preloaded modules");
}

}  // namespace farcall::server
