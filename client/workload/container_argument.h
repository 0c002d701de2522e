// The ARGs that hold others: lists like [1, 2], and maps like {x: 1.5, data: 3xf32=1,2,3}.
#ifndef FARCALL_CLIENT_WORKLOAD_CONTAINER_ARGUMENT_H_
#define FARCALL_CLIENT_WORKLOAD_CONTAINER_ARGUMENT_H_

#include <string_view>

#include "farcall/value.h"

namespace farcall::workload {

// `text` begins with a bracket or a brace. JSON is such text too. Failure is thrown.
RetValue ParseContainer(std::string_view text);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_CONTAINER_ARGUMENT_H_
