// What the main thread does while the server runs, and how the server stops.
#ifndef FARCALL_SERVER_GATEWAY_MAIN_LIFETIME_H_
#define FARCALL_SERVER_GATEWAY_MAIN_LIFETIME_H_

#include "common/posix/file.h"
#include "common/wire/stream.h"
#include "server/gateway/auth/authenticator.h"
#include "server/gateway/main/pool_membership.h"
#include "server/gateway/session/session_registry.h"

namespace farcall::server {

// Call it before any thread starts. It gives a signalfd of SIGINT and SIGTERM.
Fd CatchStopSignals();

// Ends the sessions of revoked tokens until a signal comes, or `lifeline` closes (-1 is none).
// After a first SIGTERM, open sessions get up to `drain` to end. The rest are then told to stop.
// Before all that, the server leaves its pool, unless `membership` is null.
void RunUntilStopped(SessionRegistry& sessions, Authenticator& authenticator, const Fd& signals,
                     int lifeline, Duration drain, PoolMembership* membership);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_MAIN_LIFETIME_H_
