// A copy of a pool's keys at one revision of etcd, from which a client works out who gets which
// device.
#ifndef FARCALL_CLIENT_POOL_VIEW_H_
#define FARCALL_CLIENT_POOL_VIEW_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/pool/etcd.pb.h"
#include "common/pool/records.h"

namespace farcall::client {

template <typename Record>
struct Stored : Record {
  int64_t modified = 0;
  int64_t lease = 0;
};

// One request owns it, and calls it from its own thread.
class PoolView {
 public:
  using Device = Stored<pool::Device>;
  using Ticket = Stored<pool::Ticket>;
  struct Claim {
    int64_t modified = 0;
    int64_t lease = 0;
  };

  PoolView(pool::Folders folders, const etcd::Listing& listing);

  // Passes over what the listing already had.
  void Apply(const etcd::Changes& changes);

  int64_t revision() const { return revision_; }
  const std::map<std::string, Device>& devices() const { return devices_; }  // By address.
  const std::map<std::string, Claim>& claims() const { return claims_; }     // By address.
  // Zero if the device has no claim.
  int64_t RevisionOfClaim(const std::string& address) const;
  const Ticket* FindTicket(const std::string& key) const;
  // The next to be served is first.
  std::vector<const Ticket*> Queue() const;

  // Each ticket, in order, is dealt the device that it accepts and that has been free longest.
  // Every client deals alike, so they do not race, and a dead one keeps only one device waiting.
  std::optional<std::string> DealtTo(const Ticket& ticket) const;

 private:
  void Set(const etcd::Entry& entry, bool erased);

  pool::Folders folders_;
  int64_t listed_;
  int64_t revision_;
  std::map<std::string, Device> devices_;
  std::map<std::string, Claim> claims_;
  std::map<std::string, Ticket> tickets_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_POOL_VIEW_H_
