// How a command rejects what its user typed or saved.
#ifndef FARCALL_CLIENT_CLI_REFUSE_H_
#define FARCALL_CLIENT_CLI_REFUSE_H_

#include "common/value/status.h"

namespace farcall::cli {

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... why) {
  throw Error(ErrorKind::kBadArgument, Cat(why...));
}

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_REFUSE_H_
