// The network side of the gateway: Farcall's service, health checking and reflection.
#ifndef FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_SERVER_H_
#define FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "common/value/status.h"
#include "common/wire/address.h"

namespace farcall::server {

class Authenticator;
class Gateway;

// The main function owns it, and it is for the main thread. Destroying it ends every session, and
// waits until each has been freed. The arguments of Start must outlive it.
class GrpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Gateway& gateway,
                                                           Authenticator& authenticator,
                                                           wire::Address address);
  virtual ~GrpcServer() = default;

  // With the port that was picked, if 0 was asked for.
  virtual const wire::Address& address() const = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_TRANSPORT_GRPC_SERVER_H_
