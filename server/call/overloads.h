// Picks among the C++ functions of one name.
#ifndef FARCALL_SERVER_CALL_OVERLOADS_H_
#define FARCALL_SERVER_CALL_OVERLOADS_H_

#include <memory>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "server/call/callable.h"

namespace farcall::server {

struct Overload {
  std::string parameters;  // For messages: "(float*, int)".
  types::Signature signature;
  std::shared_ptr<const Callable> callable;
};

// Each call goes to the overload that takes its arguments. If several do, a number counts as the
// literal would in C++: an integer prefers int, and a float double.
std::shared_ptr<const Callable> MakeOverloadSet(std::string name, std::vector<Overload> overloads);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_OVERLOADS_H_
