// A private farcall-server, on a Unix socket that only this user can open.
#ifndef FARCALL_CLIENT_LAUNCH_LOCAL_SERVER_H_
#define FARCALL_CLIENT_LAUNCH_LOCAL_SERVER_H_

#include <filesystem>
#include <functional>
#include <memory>

#include "common/posix/file.h"
#include "common/posix/process.h"
#include "common/wire/address.h"

namespace farcall::client {

// A Connection owns it. It stops when this object dies, or this process does.
class LocalServer {
 public:
  // Returns when it is listening. An empty `program` is looked for. `interrupted` may be empty.
  static absl::StatusOr<std::shared_ptr<LocalServer>> Start(
      std::filesystem::path program, const std::function<bool()>& interrupted);

  LocalServer(TemporaryFolder folder, Process process, Fd lifeline)
      : folder_(std::move(folder)), process_(std::move(process)), lifeline_(std::move(lifeline)) {}
  ~LocalServer();

  wire::Address address() const { return AddressIn(folder_); }

 private:
  static wire::Address AddressIn(const TemporaryFolder& folder);

  TemporaryFolder folder_;
  Process process_;
  Fd lifeline_;  // The server's stdin.
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_LAUNCH_LOCAL_SERVER_H_
