// Decides who may use the server, by the files of --credentials.
#ifndef FARCALL_SERVER_GATEWAY_GATEKEEPER_H_
#define FARCALL_SERVER_GATEWAY_GATEKEEPER_H_

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/credentials/folder.h"
#include "common/credentials/token_list.h"
#include "common/credentials/x509.h"
#include "server/gateway/caller.h"

namespace farcall::server {

// What a client has shown. A part that it has not is empty.
struct Proof {
  std::string authorization;  // The header.
  // PEM, with the client's own first. TLS has checked only that the client has its key.
  std::string certificates;
  std::string common_name;
};

// A client must pass each check that the folder has a file for. It is thread-safe.
class Gatekeeper {
 public:
  // With no folder, it lets everyone in.
  static absl::StatusOr<std::unique_ptr<Gatekeeper>> Create(const std::filesystem::path& folder);

  // The server's own. With one, it speaks TLS.
  const std::optional<credentials::KeyPair>& key_pair() const { return key_pair_; }
  bool wants_token() const { return !token_path_.empty(); }
  bool wants_certificate() const { return !authorities_.empty(); }

  // A refusal is UNAUTHENTICATED, or UNAVAILABLE while the list of tokens is damaged.
  absl::StatusOr<Caller> Admit(const Proof& proof);

  // Reads the list of tokens again. Admit does so itself.
  void Refresh();
  // Whether one who was let in may stay, by the last list that could be read.
  absl::Status Review(const Caller& caller);

 private:
  absl::Status ReadTokens();
  absl::Status AdmitToken(const std::string& authorization, Caller& caller);

  std::optional<credentials::KeyPair> key_pair_;
  std::vector<credentials::Certificate> authorities_;
  std::filesystem::path folder_;
  std::filesystem::path token_path_;

  std::mutex mutex_;
  std::optional<std::string> token_text_;
  absl::Status token_fault_;
  credentials::TokenList tokens_;  // One whose line has gone stays, as revoked.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_GATEKEEPER_H_
