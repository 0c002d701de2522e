// One request's way through a pool's queue.
//
// It puts a ticket in the queue, and watches the pool until a device is dealt to it. One
// transaction swaps the ticket for a claim on that device, which keeps the others away while it
// connects. The server admits it, publishes its holder and erases the claim. If the server says no,
// the ticket goes back to its old place. Ticket and claim are under a lease of their own, so
// nothing outlasts a client that dies.
#ifndef FARCALL_CLIENT_POOL_WAITER_H_
#define FARCALL_CLIENT_POOL_WAITER_H_

#include <functional>
#include <vector>

#include "client/pool/pool_client.h"

namespace farcall::client {

// Callbacks for the time in the queue. The session that results does not keep them.
struct WaitHooks {
  // As SessionOptions::interrupted, for the wait alone.
  etcd::GiveUp give_up;
  // Told of the other tickets, of this one's priority or more, whenever the pool has changed.
  std::function<void(std::vector<pool::Ticket> rivals)> on_rivals;
};

absl::StatusOr<PooledSession> AwaitDevice(PoolClient& client, const PoolRequest& request,
                                          const SessionOptions& options,
                                          const WaitHooks& hooks = {});

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_POOL_WAITER_H_
