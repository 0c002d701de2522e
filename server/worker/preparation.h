// Turns the `preparation` of a FindFunction into a Callable. Only the worker's main thread may call
// it.
#ifndef FARCALL_SERVER_WORKER_PREPARATION_H_
#define FARCALL_SERVER_WORKER_PREPARATION_H_

#include <memory>

#include "farcall/v1/session.pb.h"
#include "server/loaders/session_module.h"

namespace farcall::server {

// `function` is the one that `find` names. The functions of the steps are looked up in `module`.
absl::StatusOr<std::shared_ptr<const Callable>> Prepare(const SessionModule& module,
                                                        const v1::FindFunction& find,
                                                        std::shared_ptr<const Callable> function);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PREPARATION_H_
