#include "server/devices/opencl/api.h"

#include <algorithm>

#include "server/plugin/runtime_library.h"

namespace farcall::server::opencl {

absl::Status OpenApi() {
  const RuntimeLibrary library = RuntimeLibrary::Open("libOpenCL.so.1", RTLD_LOCAL);
  if (library.handle == nullptr) {
    return absl::NotFoundError(Cat("no OpenCL driver is installed (", library.why_not,
                                   "); install the vendor's, or pocl-opencl-icd for the CPU"));
  }
#define FARCALL_OPENCL_FIND(name)                                                       \
  if (!library.Find(#name, api.name)) {                                                 \
    return absl::NotFoundError("the driver is older than OpenCL 1.2: it lacks " #name); \
  }
  FARCALL_OPENCL_FUNCTIONS(FARCALL_OPENCL_FIND)
#undef FARCALL_OPENCL_FIND
  return absl::OkStatus();
}

absl::Status Check(cl_int code, std::string_view doing) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  struct Known {
    cl_int code;
    const char* name;
    ErrorKind kind;
    const char* meaning;
  };
#define FARCALL_OPENCL_CODE(code) code, #code
  constexpr Known kKnown[] = {
      {FARCALL_OPENCL_CODE(CL_MEM_OBJECT_ALLOCATION_FAILURE), ErrorKind::kOverQuota,
       "the device's memory is full"},
      {FARCALL_OPENCL_CODE(CL_INVALID_BUFFER_SIZE), ErrorKind::kOverQuota,
       "the device has no buffers so large"},
      {FARCALL_OPENCL_CODE(CL_OUT_OF_HOST_MEMORY), ErrorKind::kOverQuota,
       "the driver has run out of memory"},
      {FARCALL_OPENCL_CODE(CL_OUT_OF_RESOURCES), ErrorKind::kRaised,
       "the kernel needs too much, or has used a bad address"},
      {FARCALL_OPENCL_CODE(CL_INVALID_WORK_GROUP_SIZE), ErrorKind::kBadArgument,
       "the block is too large, or the kernel requires one that was not given"},
      {FARCALL_OPENCL_CODE(CL_INVALID_WORK_ITEM_SIZE), ErrorKind::kBadArgument,
       "the block is too large on one axis"},
      {FARCALL_OPENCL_CODE(CL_INVALID_GLOBAL_WORK_SIZE), ErrorKind::kBadArgument,
       "the grid is too large"},
      {FARCALL_OPENCL_CODE(CL_INVALID_ARG_SIZE), ErrorKind::kBadArgument,
       "the signature gives it another size"}};
#undef FARCALL_OPENCL_CODE
  const Known* known = std::ranges::find(kKnown, code, &Known::code);
  if (known == std::end(kKnown)) {
    return Failure(ErrorKind::kRaised, "cannot ", doing, ": OpenCL's error ", code);
  }
  return Failure(known->kind, "cannot ", doing, ": ", known->meaning, " (", known->name, ")");
}

}  // namespace farcall::server::opencl
