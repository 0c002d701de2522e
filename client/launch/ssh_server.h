// A private farcall-server on a device, reached through ssh.
//
// ssh forwards a Unix socket here to one there. Each is in a new folder that only its user can
// open.
#ifndef FARCALL_CLIENT_LAUNCH_SSH_SERVER_H_
#define FARCALL_CLIENT_LAUNCH_SSH_SERVER_H_

#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "client/launch/ssh.h"
#include "common/wire/address.h"

namespace farcall::client {

// A Connection owns it. It stops, and both folders go, when this object dies or this process does.
class SshServer {
 public:
  // Returns when it is listening. `interrupted` may be empty.
  static absl::StatusOr<std::shared_ptr<SshServer>> Start(std::string_view destination,
                                                          std::function<bool()> interrupted);

  // A folder that is removed even if this process is killed.
  struct Folder {
    static absl::StatusOr<Folder> Create();

    Fd lifeline;
    Process remover;  // Acts when the lifeline closes.
    TemporaryFolder folder;
  };

  SshServer(Folder folder, SshScript script, wire::Address address)
      : folder_(std::move(folder)), script_(std::move(script)), address_(std::move(address)) {}

  const wire::Address& address() const { return address_; }

 private:
  Folder folder_;
  SshScript script_;
  wire::Address address_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_LAUNCH_SSH_SERVER_H_
