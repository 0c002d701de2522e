// Where a server listens, as people write it.
#ifndef FARCALL_COMMON_WIRE_ADDRESS_H_
#define FARCALL_COMMON_WIRE_ADDRESS_H_

#include <string>
#include <string_view>

#include "common/value/status.h"

namespace farcall::wire {

struct Address {
  // Takes HOST:PORT, [IPV6]:PORT, either without the port, or unix:PATH.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string ToString() const;
  // As the URI that a gRPC client takes.
  std::string ToTarget() const;

  // Whether only this machine can reach it.
  absl::StatusOr<bool> IsLocal() const;
  // The same with no name resolved, for a client: gRPC would resolve it again, and might get
  // another answer.
  bool IsSurelyLocal() const;

  std::string socket;  // Of a Unix socket, which has no host.
  std::string host;
  int port = 0;
  std::string alias;  // What ToString gives for a socket that leads somewhere else.
};

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_ADDRESS_H_
