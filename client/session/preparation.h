// Writes a function's set-up, tear-down and own arguments into the request that looks it up.
#ifndef FARCALL_CLIENT_SESSION_PREPARATION_H_
#define FARCALL_CLIENT_SESSION_PREPARATION_H_

#include "client/session/remote.h"
#include "farcall/session.h"
#include "farcall/v1/session.pb.h"

namespace farcall::client {

// Adds nothing if `options` has none of those. `build` is the one of `module` that has the
// function, as Declarations::Found gives it. Failure is thrown as a farcall::Error.
void EncodePreparation(const Handle& module, const Module& build, const FunctionOptions& options,
                       v1::FindFunction& find);

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_PREPARATION_H_
