// `farcall keygen`: an authority, and the credentials of a server and its clients.
#ifndef FARCALL_CLIENT_CLI_KEYGEN_H_
#define FARCALL_CLIENT_CLI_KEYGEN_H_

#include <string>
#include <vector>

#include "client/cli/commands.h"

namespace farcall::cli {

struct KeygenOptions {
  std::string folder;
  std::vector<std::string> hosts;
  std::vector<std::string> clients;
  bool preloaded_only = false;
  bool mutual = false;
};

// On a folder that it made before, it adds clients, or certifies the server for other hosts.
ExitStatus RunKeygen(KeygenOptions options);
// The same, but it prints nothing. It fills in the default hosts and clients.
void MakeCredentials(KeygenOptions& options);

// A word of a command that is printed for the user to paste.
std::string ForShell(const std::string& word);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_KEYGEN_H_
