// How an OpenCL file carries the options to build it with: its first line is this, and then those.
#ifndef FARCALL_COMMON_WIRE_OPENCL_OPTIONS_H_
#define FARCALL_COMMON_WIRE_OPENCL_OPTIONS_H_

#include <string_view>

namespace farcall::wire {

inline constexpr std::string_view kOpenClOptionsLine = "// farcall build options: ";

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_OPENCL_OPTIONS_H_
