#include "server/devices/opencl/program.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace farcall::server::opencl {
namespace {

using Kind = KernelParameter::Kind;

// CL_KERNEL_SPILL_MEM_SIZE_INTEL, and the extension that has it.
constexpr cl_kernel_work_group_info kSpillSize = 0x4109;
constexpr const char* kSpillExtension = "cl_intel_required_subgroup_size";

KernelParameter ParameterOf(cl_kernel kernel, cl_uint index) {
  KernelParameter parameter = {
      .type = TextOf(api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME),
      .name = TextOf(api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_NAME)};
  const auto space = NumberOf<cl_kernel_arg_address_qualifier>(
      api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  const auto qualifiers = NumberOf<cl_kernel_arg_type_qualifier>(
      api.clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER);
  if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE) {
    parameter.kind = Kind::kValue;
  } else if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
    parameter.kind = Kind::kLocal;
  } else if (space != 0) {
    parameter.kind = Kind::kPointer;
    parameter.is_const = (qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0;
  }
  return parameter;
}

absl::Status SetArgument(cl_kernel kernel, cl_uint index, const KernelCall::Argument& argument) {
  cl_int code = CL_SUCCESS;
  if (argument.kind == Kind::kValue) {
    code = api.clSetKernelArg(kernel, index, argument.bytes.size(), argument.bytes.data());
  } else if (argument.kind == Kind::kLocal) {
    code = api.clSetKernelArg(kernel, index, std::max<size_t>(argument.local_bytes, 1), nullptr);
  } else if (argument.tensor.defined() && argument.tensor.dl().byte_offset != 0) {
    return BadArgument("parameter ", index,
                       " is given a view that does not begin where its buffer does");
  } else {
    const void* buffer = argument.tensor.defined() ? argument.tensor.dl().data : nullptr;
    code = api.clSetKernelArg(kernel, index, sizeof(buffer), &buffer);
  }
  if (code == CL_SUCCESS) return absl::OkStatus();
  const KernelParameter parameter = ParameterOf(kernel, index);
  return Check(code,
               Cat("set parameter ", index, " (", parameter.type, " ", parameter.name, ")",
                   argument.bytes.empty() ? "" : Cat(" to ", argument.bytes.size(), " bytes")));
}

class QueuedLaunch final : public Launch {
 public:
  QueuedLaunch(Queue& queue, cl_device_id device, Owned<cl_kernel> kernel, KernelCall call)
      : queue_(queue), device_(device), kernel_(std::move(kernel)), call_(std::move(call)) {}

  absl::Status SetArguments() {
    // Asked first, because not every driver adds the arguments to it, as it should.
    local_bytes_ = Ask<cl_ulong>(CL_KERNEL_LOCAL_MEM_SIZE);
    const auto most = NumberOf<cl_ulong>(api.clGetDeviceInfo, device_, CL_DEVICE_LOCAL_MEM_SIZE);
    for (const KernelCall::Argument& argument : call_.arguments) {
      local_bytes_ += argument.local_bytes;
      // Some drivers abort instead.
      if (argument.kind != Kind::kLocal || local_bytes_ <= most) continue;
      return BadArgument("a block needs ", local_bytes_,
                         " bytes of local memory, but the device has ", most);
    }
    for (cl_uint i = 0; i < call_.arguments.size(); ++i) {
      FARCALL_RETURN_IF_ERROR(SetArgument(kernel_.get(), i, call_.arguments[i]));
    }
    return absl::OkStatus();
  }

  absl::Status Start(uint64_t times) override {
    for (; times != 0; --times) FARCALL_RETURN_IF_ERROR(queue_.Launch(kernel_.get(), call_));
    return absl::OkStatus();
  }

  KernelResources Resources() const override {
    KernelResources resources = {
        .local_bytes = local_bytes_,
        .private_bytes = Ask<cl_ulong>(CL_KERNEL_PRIVATE_MEM_SIZE),
        .most_block_threads = Ask<size_t>(CL_KERNEL_WORK_GROUP_SIZE),
        .warp_threads = Ask<size_t>(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
        .note = "this OpenCL driver does not tell a kernel's registers, spills or occupancy"};
    if (absl::StrContains(TextOf(api.clGetDeviceInfo, device_, CL_DEVICE_EXTENSIONS),
                          kSpillExtension)) {
      resources.spill_bytes = Ask<cl_ulong>(kSpillSize);
      resources.note = "this OpenCL driver does not tell a kernel's registers or occupancy";
    }
    return resources;
  }

 private:
  template <typename Number>
  Number Ask(cl_kernel_work_group_info what) const {
    return NumberOf<Number>(api.clGetKernelWorkGroupInfo, kernel_.get(), device_, what);
  }

  Queue& queue_;
  const cl_device_id device_;
  const Owned<cl_kernel> kernel_;
  const KernelCall call_;
  uint64_t local_bytes_ = 0;
};

// Whether OpenCL C itself has this type, so that its size follows from its name.
bool IsBuiltIn(const std::string& type) {
  for (const char* number : {"char", "short", "int", "long", "half", "float", "double"}) {
    for (const char* lanes : {"", "2", "3", "4", "8", "16"}) {
      if (type == Cat(number, lanes) || type == Cat("u", number, lanes)) return true;
    }
  }
  return type.empty() || type == "sampler_t";
}

absl::StatusOr<Owned<cl_program>> Compile(const Queue& queue, cl_device_id device,
                                          const std::string& source, const std::string& options) {
  const char* text = source.c_str();
  cl_int code = CL_SUCCESS;
  Owned<cl_program> program(
      api.clCreateProgramWithSource(queue.context(), 1, &text, nullptr, &code),
      api.clReleaseProgram);
  FARCALL_RETURN_IF_ERROR(Check(code, "read the source"));
  const std::string all_options = Cat("-cl-kernel-arg-info", options.empty() ? "" : " ", options);
  code = api.clBuildProgram(program.get(), 1, &device, all_options.c_str(), nullptr, nullptr);
  if (code == CL_BUILD_PROGRAM_FAILURE || code == CL_INVALID_BUILD_OPTIONS) {
    std::string log =
        TextOf(api.clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG);
    if (code == CL_INVALID_BUILD_OPTIONS) {
      log = Cat("the driver refuses the options '", options, "'\n", log);
    }
    return Failure(ErrorKind::kBadModule, absl::StripAsciiWhitespace(log));
  }
  FARCALL_RETURN_IF_ERROR(Check(code, "build it"));
  return program;
}

absl::StatusOr<Owned<cl_kernel>> KernelOf(cl_program program, const std::string& name) {
  cl_int code = CL_SUCCESS;
  Owned<cl_kernel> kernel(api.clCreateKernel(program, name.c_str(), &code), api.clReleaseKernel);
  FARCALL_RETURN_IF_ERROR(Check(code, "find it"));
  return kernel;
}

class BuiltProgram final : public Program {
 public:
  BuiltProgram(Queue& queue, cl_device_id device, Owned<cl_program> program, std::string source,
               std::string options)
      : queue_(queue),
        device_(device),
        program_(std::move(program)),
        source_(std::move(source)),
        options_(std::move(options)) {}

  std::vector<std::string> Names() const override {
    return absl::StrSplit(TextOf(api.clGetProgramInfo, program_.get(), CL_PROGRAM_KERNEL_NAMES),
                          ';', absl::SkipEmpty());
  }

  std::optional<std::vector<KernelParameter>> Parameters(const std::string& name) const override {
    const absl::StatusOr<Owned<cl_kernel>> kernel = KernelOf(program_.get(), name);
    if (!kernel.ok()) return std::nullopt;
    std::vector<KernelParameter> parameters(
        NumberOf<cl_uint>(api.clGetKernelInfo, kernel->get(), CL_KERNEL_NUM_ARGS));
    for (cl_uint i = 0; i < parameters.size(); ++i) parameters[i] = ParameterOf(kernel->get(), i);
    AddSizes(parameters);
    return parameters;
  }

  absl::StatusOr<std::unique_ptr<Launch>> Prepare(KernelCall call) override {
    FARCALL_ASSIGN_OR_RETURN(Owned<cl_kernel> kernel, KernelOf(program_.get(), call.name));
    auto launch =
        std::make_unique<QueuedLaunch>(queue_, device_, std::move(kernel), std::move(call));
    FARCALL_RETURN_IF_ERROR(launch->SetArguments());
    return launch;
  }

 private:
  // No driver tells the size of a struct or a typedef, and PoCL takes any number of bytes for one.
  // So the source is built again, with an empty kernel for each, whose block must have that size.
  // If the compiler refuses that, the sizes stay unknown.
  void AddSizes(std::vector<KernelParameter>& parameters) const {
    std::string probes;
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (parameters[i].kind != Kind::kValue || IsBuiltIn(parameters[i].type)) continue;
      probes += Cat("\n\n__kernel __attribute__((reqd_work_group_size(sizeof(", parameters[i].type,
                    "), 1, 1))) void farcall_size_", i, "(void) {}");
    }
    if (probes.empty()) return;
    const absl::StatusOr<Owned<cl_program>> built =
        Compile(queue_, device_, source_ + probes, options_);
    for (size_t i = 0; built.ok() && i < parameters.size(); ++i) {
      const absl::StatusOr<Owned<cl_kernel>> probe =
          KernelOf(built->get(), Cat("farcall_size_", i));
      if (!probe.ok()) continue;
      size_t block[3] = {};
      api.clGetKernelWorkGroupInfo(probe->get(), device_, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                   sizeof(block), block, nullptr);
      parameters[i].size = block[0];
    }
  }

  Queue& queue_;
  const cl_device_id device_;
  const Owned<cl_program> program_;
  const std::string source_;
  const std::string options_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> BuildProgram(Queue& queue, cl_device_id device,
                                                      const std::string& source,
                                                      const std::string& options) {
  FARCALL_ASSIGN_OR_RETURN(Owned<cl_program> program, Compile(queue, device, source, options));
  return std::make_unique<BuiltProgram>(queue, device, std::move(program), source, options);
}

}  // namespace farcall::server::opencl
