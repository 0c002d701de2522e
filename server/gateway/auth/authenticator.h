// Decides who may use the server: by the files of --credentials, or else by local user.
#ifndef FARCALL_SERVER_GATEWAY_AUTH_AUTHENTICATOR_H_
#define FARCALL_SERVER_GATEWAY_AUTH_AUTHENTICATOR_H_

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "common/credentials/folder.h"
#include "common/credentials/token_list.h"
#include "common/credentials/x509.h"
#include "server/gateway/base/caller.h"

namespace farcall::server {

// The credentials that came with a request. A field is empty if the client did not send it.
struct ShownCredentials {
  std::string authorization;  // The header.
  // PEM, with the client's own first. TLS has checked only that the client has its key.
  std::string certificates;
  std::string common_name;
};

// A client must pass each check that the folder has a file for. The main function owns it, and any
// thread may call it once the server has started.
class Authenticator {
 public:
  // With no folder, it asks for no credentials.
  static absl::StatusOr<std::unique_ptr<Authenticator>> Create(const std::filesystem::path& folder);

  // The server's certificate and key. If it has them, it speaks TLS.
  const std::optional<credentials::KeyPair>& key_pair() const { return key_pair_; }
  bool wants_token() const { return !token_path_.empty(); }
  bool wants_certificate() const { return !authorities_.empty(); }

  // From now on only the server's own user and `others` get in. Call it before the server starts.
  void AdmitOnlyUsers(std::set<uid_t> others);
  bool checks_users() const { return !users_.empty(); }
  bool admits_other_users() const { return users_.size() > 1; }
  // Whether a connection from `user` may be used at all. Null stands for an unknown user.
  bool AdmitsUser(std::optional<uid_t> user) const { return user && users_.contains(*user); }
  // The error for a user who is not admitted.
  const absl::Status& user_refusal() const { return user_refusal_; }

  // A refusal is UNAUTHENTICATED, or UNAVAILABLE while the list of tokens is damaged.
  absl::StatusOr<Caller> Admit(const ShownCredentials& shown);

  // Reads the list of tokens again. Admit does so itself.
  void Refresh();
  // Fails if the token of a caller who was admitted has since been revoked or restricted. It goes
  // by the last list that could be read.
  absl::Status Review(const Caller& caller);

 private:
  absl::Status ReadTokens() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AdmitToken(const std::string& authorization, Caller& caller);

  std::optional<credentials::KeyPair> key_pair_;
  std::vector<credentials::Certificate> authorities_;
  std::filesystem::path folder_;
  std::filesystem::path token_path_;
  std::set<uid_t> users_;
  absl::Status user_refusal_;

  absl::Mutex mutex_;
  std::optional<std::string> token_text_ ABSL_GUARDED_BY(mutex_);
  absl::Status token_fault_ ABSL_GUARDED_BY(mutex_);
  // A token whose line has gone stays here, as revoked.
  credentials::TokenList tokens_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_AUTH_AUTHENTICATOR_H_
