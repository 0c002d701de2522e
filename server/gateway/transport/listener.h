// Listens on the server's address, and accepts connections.
//
// gRPC could do this itself, but it does not tell whose socket a call came through, and version
// 1.51 stops listening for good when the process has once run out of descriptors.
#ifndef FARCALL_SERVER_GATEWAY_TRANSPORT_LISTENER_H_
#define FARCALL_SERVER_GATEWAY_TRANSPORT_LISTENER_H_

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/posix/file.h"
#include "common/wire/address.h"
#include "common/wire/stream.h"

namespace farcall::server {

// The GrpcServer owns it, and calls it from the main thread. Destroying it waits for its own thread
// and removes a Unix socket's file.
class Listener {
 public:
  // Takes ownership of a non-blocking connection, on the listener's thread. `from` is the listening
  // socket.
  using Handler = std::function<void(const Fd& from, int connection)>;

  // Listens on every address that the host's name stands for. Only the server's user can open a
  // Unix socket, unless `for_other_users` is set. A TCP connection is dropped once its data has
  // gone unacknowledged for `patience`.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(wire::Address address, bool for_other_users,
                                                        Duration patience);
  ~Listener();

  // Starts to accept. Connections that came since Open have been waiting.
  absl::Status Start(Handler handler);

  // The address with the port that was picked, if 0 was asked for.
  const wire::Address& address() const { return address_; }

 private:
  Listener(wire::Address address, Pipe stop)
      : address_(std::move(address)), stop_(std::move(stop)) {}

  absl::Status OpenUnix(bool for_other_users);
  absl::Status OpenTcp(Duration patience);
  void Run(const Handler& handler) const;

  wire::Address address_;
  std::vector<Fd> sockets_;
  Pipe stop_;
  std::thread thread_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_TRANSPORT_LISTENER_H_
