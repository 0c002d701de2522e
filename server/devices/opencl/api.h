// OpenCL 1.2, opened at run time through the system's ICD loader.
#ifndef FARCALL_SERVER_DEVICES_OPENCL_API_H_
#define FARCALL_SERVER_DEVICES_OPENCL_API_H_

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

#include "common/value/status.h"

namespace farcall::server::opencl {

#define FARCALL_OPENCL_FUNCTIONS(X) \
  X(clBuildProgram)                 \
  X(clCreateBuffer)                 \
  X(clCreateCommandQueue)           \
  X(clCreateContext)                \
  X(clCreateKernel)                 \
  X(clCreateProgramWithSource)      \
  X(clCreateSubBuffer)              \
  X(clEnqueueCopyBuffer)            \
  X(clEnqueueFillBuffer)            \
  X(clEnqueueMarkerWithWaitList)    \
  X(clEnqueueNDRangeKernel)         \
  X(clEnqueueReadBuffer)            \
  X(clEnqueueWriteBuffer)           \
  X(clFinish)                       \
  X(clFlush)                        \
  X(clGetDeviceIDs)                 \
  X(clGetDeviceInfo)                \
  X(clGetEventProfilingInfo)        \
  X(clGetKernelArgInfo)             \
  X(clGetKernelInfo)                \
  X(clGetKernelWorkGroupInfo)       \
  X(clGetPlatformIDs)               \
  X(clGetProgramBuildInfo)          \
  X(clGetProgramInfo)               \
  X(clReleaseEvent)                 \
  X(clReleaseKernel)                \
  X(clReleaseMemObject)             \
  X(clReleaseProgram)               \
  X(clSetKernelArg)

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FARCALL_OPENCL_MEMBER(name) decltype(&::name) name = nullptr;
  FARCALL_OPENCL_FUNCTIONS(FARCALL_OPENCL_MEMBER)
#undef FARCALL_OPENCL_MEMBER
};

// OpenApi fills it.
inline Api api;
absl::Status OpenApi();

// "cannot `doing`: CL_INVALID_VALUE", of the kind that the code implies.
absl::Status Check(cl_int code, std::string_view doing);

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

// The answer of a clGet...Info function whose first arguments are `subject`. Empty if it fails.
template <typename Query, typename... Subject>
std::string TextOf(Query query, Subject... subject) {
  size_t size = 0;
  query(subject..., 0, nullptr, &size);
  std::string text(size, '\0');
  query(subject..., size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

// The same for a number, which is 0 if it fails.
template <typename Number, typename Query, typename... Subject>
Number NumberOf(Query query, Subject... subject) {
  Number number = 0;
  query(subject..., sizeof(number), &number, nullptr);
  return number;
}

}  // namespace farcall::server::opencl

#endif  // FARCALL_SERVER_DEVICES_OPENCL_API_H_
