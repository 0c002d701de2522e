#include "server/devices/opencl/program.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace farcall::server::opencl {
namespace {

// Whether the kernel would surely misread it. Vectors, typedefs and pointers to bytes say nothing,
// and a ushort may well hold the bits of a half.
bool Misreads(std::string_view type, DLDataType given) {
  struct Plain {
    std::string_view name;
    int bits;
    bool is_float;
  };
  constexpr Plain kPlain[] = {{"short", 16, false}, {"int", 32, false},  {"long", 64, false},
                              {"half", 16, true},   {"float", 32, true}, {"double", 64, true}};
  if (type.starts_with('u')) type.remove_prefix(1);
  const Plain* plain = std::ranges::find(kPlain, type.substr(0, type.find('*')), &Plain::name);
  return plain != std::end(kPlain) &&
         (plain->bits != given.bits ||
          (plain->is_float != IsFloat(given) && plain->name != "short"));
}

// A driver would take a number for a buffer's handle, and follow it.
absl::Status SetArgument(cl_kernel kernel, cl_uint index, const KernelCall::Argument& argument) {
  const std::string type = TextOf(api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME);
  const std::string parameter =
      Cat("parameter ", index, " (", type, " ",
          TextOf(api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_NAME), ")");
  const auto space = NumberOf<cl_kernel_arg_address_qualifier>(
      api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
    return Failure(ErrorKind::kUnsupported, parameter,
                   " is __local; declare that memory inside the kernel");
  }
  const bool is_tensor = argument.tensor.defined();
  if (space != 0 && is_tensor == (space == CL_KERNEL_ARG_ADDRESS_PRIVATE)) {
    return BadArgument(parameter, " is ", is_tensor ? "a tensor" : "a number", " in the signature");
  }
  if (Misreads(type, argument.dtype)) {
    return BadArgument(parameter, " is given ", internal::ShortName(argument.dtype));
  }
  if (is_tensor && argument.tensor.dl().byte_offset != 0) {
    return BadArgument(parameter, " is given a view that does not begin where its buffer does");
  }
  const void* value = &argument.bits;
  if (is_tensor) value = &argument.tensor.dl().data;
  return Check(api.clSetKernelArg(kernel, index, is_tensor ? sizeof(void*) : argument.size, value),
               Cat("set ", parameter));
}

class BuiltProgram final : public Program {
 public:
  BuiltProgram(Queue& queue, Owned<cl_program> program)
      : queue_(queue), program_(std::move(program)) {}

  std::vector<std::string> Names() const override {
    return absl::StrSplit(TextOf(api.clGetProgramInfo, program_.get(), CL_PROGRAM_KERNEL_NAMES),
                          ';', absl::SkipEmpty());
  }

  absl::StatusOr<Launcher> Prepare(KernelCall call) override {
    cl_int code = CL_SUCCESS;
    const std::shared_ptr kernel = Owned<cl_kernel>(
        api.clCreateKernel(program_.get(), call.name.c_str(), &code), api.clReleaseKernel);
    FARCALL_RETURN_IF_ERROR(Check(code, "find it"));
    const auto count = NumberOf<cl_uint>(api.clGetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
    if (count != call.arguments.size()) {
      return BadArgument("the kernel has ", count, " parameters, but the signature has ",
                         call.arguments.size());
    }
    for (cl_uint i = 0; i < count; ++i) {
      FARCALL_RETURN_IF_ERROR(SetArgument(kernel.get(), i, call.arguments[i]));
    }
    return Launcher([this, kernel, call = std::move(call)](uint64_t times) {
      for (; times != 0; --times) FARCALL_RETURN_IF_ERROR(queue_.Launch(kernel.get(), call));
      return absl::OkStatus();
    });
  }

 private:
  Queue& queue_;
  const Owned<cl_program> program_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> BuildProgram(Queue& queue, cl_device_id device,
                                                      const std::string& source) {
  const char* text = source.c_str();
  cl_int code = CL_SUCCESS;
  Owned<cl_program> program(
      api.clCreateProgramWithSource(queue.context(), 1, &text, nullptr, &code),
      api.clReleaseProgram);
  FARCALL_RETURN_IF_ERROR(Check(code, "read the source"));
  code = api.clBuildProgram(program.get(), 1, &device, "-cl-kernel-arg-info", nullptr, nullptr);
  if (code == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log =
        TextOf(api.clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG);
    return Failure(ErrorKind::kBadModule, absl::StripAsciiWhitespace(log));
  }
  FARCALL_RETURN_IF_ERROR(Check(code, "build it"));
  return std::make_unique<BuiltProgram>(queue, std::move(program));
}

}  // namespace farcall::server::opencl
