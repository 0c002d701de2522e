// Finds out whether a library that has just been built replaces `malloc` or `operator new`.
#ifndef FARCALL_CLIENT_COMPILE_OWN_ALLOCATOR_H_
#define FARCALL_CLIENT_COMPILE_OWN_ALLOCATOR_H_

#include <string_view>

namespace farcall::compile {

struct OwnAllocators {
  bool has_malloc = false;
  bool has_new = false;
};

// `library` is the contents of a shared library. Only a 64-bit, little-endian one is looked into.
OwnAllocators FindOwnAllocators(std::string_view library);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_OWN_ALLOCATOR_H_
