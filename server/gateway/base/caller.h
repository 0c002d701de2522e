// Who is at the other end of a call.
#ifndef FARCALL_SERVER_GATEWAY_BASE_CALLER_H_
#define FARCALL_SERVER_GATEWAY_BASE_CALLER_H_

#include <string>

namespace farcall::server {

// The Authenticator makes one for each request, and it does not change afterwards. None of it is
// secret. The defaults are those of a server that asks for no credentials.
struct Caller {
  std::string name = "anonymous";
  // The same for all who show the same token, or else certificate. It names a folder of the cache.
  std::string credential = "anonymous";
  std::string token_hash;  // Empty if the server takes no tokens.
  bool preloaded_only = false;
  std::string address;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BASE_CALLER_H_
