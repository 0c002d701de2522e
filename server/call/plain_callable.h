// Callables over plain C and C++ functions.
#ifndef FARCALL_SERVER_CALL_PLAIN_CALLABLE_H_
#define FARCALL_SERVER_CALL_PLAIN_CALLABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "farcall/v1/prototype.pb.h"
#include "server/call/callable.h"

namespace farcall::server {

struct PlainFunction {
  void* address;
  v1::Declaration declaration;
};

// With several `overloads`, each call goes to the one that its arguments fit best. `name` begins
// each error. The Callable keeps `library` alive.
absl::StatusOr<std::shared_ptr<const Callable>> MakePlainCallable(
    const std::string& name, const std::vector<PlainFunction>& overloads,
    const std::shared_ptr<void>& library);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_PLAIN_CALLABLE_H_
