// The structs and strings of farcall/c_api.h, as the C++ API takes them. Failure is thrown as a
// farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_C_CONVERT_H_
#define FARCALL_CLIENT_C_CONVERT_H_

#include <string>

#include "farcall/c_api.h"
#include "farcall/workload.h"

namespace farcall::c {

template <typename T>
T* Require(T* pointer) {
  if (pointer != nullptr) return pointer;
  throw Error(ErrorKind::kBadArgument, "a pointer that must be given is NULL");
}

inline std::string TextOf(const char* text) { return text == nullptr ? "" : text; }

BuildOptions ToBuildOptions(const char* const* sources, const char* flags);
Workload ToWorkload(const FarcallWorkload* given);
BenchOptions ToBenchOptions(const FarcallBenchOptions* given);

}  // namespace farcall::c

#endif  // FARCALL_CLIENT_C_CONVERT_H_
