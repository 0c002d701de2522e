// How the library and the CLI reject what their user typed or saved.
#ifndef FARCALL_CLIENT_WORKLOAD_REFUSE_H_
#define FARCALL_CLIENT_WORKLOAD_REFUSE_H_

#include "common/value/status.h"

namespace farcall {

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... why) {
  throw Error(ErrorKind::kBadArgument, Cat(why...));
}

}  // namespace farcall

#endif  // FARCALL_CLIENT_WORKLOAD_REFUSE_H_
