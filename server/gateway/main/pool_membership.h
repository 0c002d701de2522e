// Registers a server in a pool, and keeps its record in etcd up to date. The server alone decides
// which client holds the device, and etcd only publishes that.
#ifndef FARCALL_SERVER_GATEWAY_MAIN_POOL_MEMBERSHIP_H_
#define FARCALL_SERVER_GATEWAY_MAIN_POOL_MEMBERSHIP_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/credentials/folder.h"
#include "common/wire/address.h"
#include "common/wire/stream.h"

namespace farcall::server {

class Gateway;

struct PoolFlags {
  // Whether the server is in a pool.
  explicit operator bool() const { return !etcd.empty() || !name.empty(); }

  std::string etcd;
  std::string etcd_credentials;
  std::string name;
  std::vector<std::string> labels;
  std::string advertise;
  Duration max_hold_time = std::chrono::hours(1);
};

// The main function owns it, and it is for the main thread. It must outlive the gateway's sessions.
class PoolMembership {
 public:
  // From now on the gateway admits one session at a time, and ends it at the limit.
  static absl::StatusOr<std::unique_ptr<PoolMembership>> Create(const PoolFlags& flags,
                                                                Gateway& gateway);
  virtual ~PoolMembership() = default;

  // Fails if etcd refuses, or if the server's certificate, `own`, does not name the host that it
  // would advertise. If etcd is only down, the server registers when it is back.
  virtual absl::Status Join(const wire::Address& listening,
                            const std::optional<credentials::KeyPair>& own) = 0;
  // Deregisters. A session that is open goes on, and still has its limit.
  virtual void Leave() = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_MAIN_POOL_MEMBERSHIP_H_
