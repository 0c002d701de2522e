// Loads an accelerator's kernels: OpenCL C, PTX and cubins. A kernel is called as a plain C
// function is, by its signature, and runs on the device that its tensors are on.
#include "server/loaders/loader.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <optional>

#include "common/types/parser.h"
#include "common/types/print.h"
#include "server/call/frame.h"
#include "server/devices/registry.h"

namespace farcall::server::kernels {
namespace {

constexpr size_t kMostAxes = 3;

bool IsCubin(std::string_view contents) {
  constexpr size_t kAt = offsetof(Elf64_Ehdr, e_machine);
  return contents.starts_with(ELFMAG) && contents.size() > kAt &&
         static_cast<uint8_t>(contents[kAt]) == EM_CUDA;
}

// One file, built for each device as that is needed.
class Kernels {
 public:
  Kernels(std::string name, DLDeviceType type, std::string code)
      : name_(std::move(name)), code_(std::move(code)), home_{type, 0} {}

  // Finds the first device that it builds for.
  absl::Status Settle() {
    FARCALL_ASSIGN_OR_RETURN(const auto devices, AcceleratorsOf(home_.device_type));
    absl::Status first_failure;
    for (; std::cmp_less(home_.device_id, devices.size()); ++home_.device_id) {
      absl::Status built = For(home_).status();
      if (built.ok()) return built;
      first_failure.Update(built);
    }
    return first_failure;
  }

  absl::StatusOr<Program*> For(DLDevice place) {
    FARCALL_ASSIGN_OR_RETURN(Accelerator * device, FindAccelerator(place));
    std::unique_ptr<Program>& program = programs_[place.device_id];
    if (program != nullptr) return program.get();
    absl::StatusOr<std::unique_ptr<Program>> built = device->Build(code_);
    if (!built.ok()) {
      return Failure(KindOf(built.status()), name_, " does not build for ", ToString(place), " (",
                     device->Describe().name, "):\n", built.status().message());
    }
    return (program = *std::move(built)).get();
  }

  const std::string& name() const { return name_; }
  DLDevice home() const { return home_; }
  std::vector<std::string> Names() const { return programs_.at(home_.device_id)->Names(); }

 private:
  const std::string name_;
  const std::string code_;
  DLDevice home_;
  std::map<int, std::unique_ptr<Program>> programs_;
};

// The dtype in which a kernel takes a parameter that is no tensor.
std::optional<DLDataType> ScalarOf(const types::Type& type) {
  if (type.As<types::EnumType>()) return DataTypeOf<int32_t>();
  const auto* primitive = type.As<types::PrimitiveType>();
  if (primitive == nullptr || primitive->dtype.code == kDLComplex) return std::nullopt;
  return primitive->dtype;
}

KernelCall::Argument NumberOf(ArgValue value, DLDataType dtype) {
  KernelCall::Argument number = {.size = dtype.bits / 8U, .dtype = dtype};
  if (IsFloat(dtype)) {
    WriteScalar(dtype, &number.bits, 0, value.As<double>());
  } else {
    number.bits = value.value().v_int64;  // Little-endian, so a narrow one is its first bytes.
  }
  return number;
}

struct Kernel {
  std::shared_ptr<Kernels> file;
  std::string name;
  types::Signature signature;
  std::vector<types::Expr> grid;
  std::vector<types::Expr> block;
};

class KernelInvocation final : public Frame {
 public:
  explicit KernelInvocation(const Kernel& kernel)
      : Frame(kernel.name, kernel.signature), kernel_(kernel) {}

  absl::Status Prepare(DLDevice place) {
    KernelCall call = {name()};
    FARCALL_RETURN_IF_ERROR(AddArguments(place, call));
    FARCALL_ASSIGN_OR_RETURN(call.grid, Sizes("the grid", kernel_.grid, 0));
    FARCALL_ASSIGN_OR_RETURN(call.block, Sizes("the block", kernel_.block, 1));
    if (std::ranges::count(call.grid, 0) != 0) return absl::OkStatus();
    for (size_t i = 0; i < call.block.size(); ++i) {
      call.grid[i] = (call.grid[i] + call.block[i] - 1) / call.block[i] * call.block[i];
    }
    FARCALL_ASSIGN_OR_RETURN(Program * program, kernel_.file->For(place));
    FARCALL_ASSIGN_OR_RETURN(launch_, program->Prepare(std::move(call)));
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t times) override {
    if (launch_) return WithContext(launch_(times), name());
    if (times == 1) return absl::OkStatus();
    return BadArgument(name(), ": the grid is empty, so there is nothing to time");
  }

 private:
  absl::Status AddArguments(DLDevice place, KernelCall& call) {
    for (size_t i = 0; i < values().size(); ++i) {
      const ArgValue value(values()[i]);
      if (const auto dtype = ScalarOf(signature().function().parameters[i].type)) {
        call.arguments.push_back(NumberOf(value, *dtype));
        continue;
      }
      const auto tensor = value.As<Tensor>();
      if (!tensor.is_on(place)) {
        return BadArgument(signature().Describe(i), " is on ", ToString(tensor.device()),
                           ", but the kernel runs on ", ToString(place),
                           "; make it there (--device, or device= in Python)");
      }
      call.arguments.push_back({.tensor = tensor, .dtype = ScalarType(tensor.dtype())});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<size_t>> Sizes(const char* what, const std::vector<types::Expr>& axes,
                                            int64_t least) const {
    std::vector<size_t> sizes;
    for (const types::Expr& axis : axes) {
      const absl::StatusOr<int64_t> size = types::Evaluate(axis, Dimensions());
      FARCALL_RETURN_IF_ERROR(WithContext(size.status(), what));
      if (*size < least) return BadArgument(what, " has the size ", *size, " on one axis");
      sizes.push_back(*size);
    }
    return sizes;
  }

  const Kernel& kernel_;
  Program::Launcher launch_;  // Empty if the grid is.
};

class KernelCallable final : public Callable {
 public:
  explicit KernelCallable(Kernel kernel) : kernel_(std::move(kernel)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    DLDevice place = DeviceOf(args);
    if (place.device_type != kernel_.file->home().device_type) place = kernel_.file->home();
    auto call = std::make_unique<KernelInvocation>(kernel_);
    FARCALL_RETURN_IF_ERROR(call->Bind(args, place));
    FARCALL_RETURN_IF_ERROR(WithContext(call->Prepare(place), kernel_.name));
    return call;
  }

  std::string signature() const override { return kernel_.signature.text(); }

 private:
  const Kernel kernel_;
};

absl::Status CheckKernelSignature(const types::Signature& signature) {
  const types::FunctionType& function = signature.function();
  if (function.result || !function.variables.empty()) {
    return BadArgument("a kernel returns nothing and has no type variables");
  }
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const types::Type& type = function.parameters[i].type;
    if (ScalarOf(type) || types::WithoutReference(type).As<types::TensorType>()) continue;
    return BadArgument(signature.Describe(i), " is ", types::Print(type),
                       ", but a kernel takes only numbers, enumerations and tensors");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<types::Expr>> ParseAxes(const char* what,
                                                   const std::vector<std::string>& texts) {
  std::vector<types::Expr> axes;
  for (const std::string& text : texts) {
    absl::StatusOr<types::Expr> axis = types::ParseExpr(text);
    FARCALL_RETURN_IF_ERROR(WithContext(axis.status(), what));
    axes.push_back(*std::move(axis));
  }
  return axes;
}

absl::StatusOr<Kernel> MakeKernel(std::shared_ptr<Kernels> file, const std::string& name,
                                  const std::string& text, const LaunchSizes& sizes) {
  if (text.empty() || sizes.grid.empty()) {
    return BadArgument("a kernel needs a signature and a grid, such as --signature ",
                       "'(x: f32[n], out y: f32[n], n: i32)' --grid n ",
                       "(signature= and grid= in Python)");
  }
  if (sizes.grid.size() > kMostAxes ||
      (!sizes.block.empty() && sizes.block.size() != sizes.grid.size())) {
    return BadArgument("the grid has 1 to ", kMostAxes, " axes, and the block has as many");
  }
  FARCALL_ASSIGN_OR_RETURN(types::Signature signature, types::Signature::Parse(text));
  FARCALL_RETURN_IF_ERROR(CheckKernelSignature(signature));
  FARCALL_ASSIGN_OR_RETURN(auto grid, ParseAxes("the grid", sizes.grid));
  FARCALL_ASSIGN_OR_RETURN(auto block, ParseAxes("the block", sizes.block));
  return Kernel{std::move(file), name, std::move(signature), std::move(grid), std::move(block)};
}

class KernelModule final : public LoadedModule {
 public:
  explicit KernelModule(std::shared_ptr<Kernels> file) : file_(std::move(file)) {}

  absl::StatusOr<std::vector<std::string>> FunctionNames() const override { return file_->Names(); }

  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const override {
    if (std::ranges::count(file_->Names(), request.name) == 0) {
      return Failure(ErrorKind::kNotFound, file_->name(), " has no kernel '", request.name, "'");
    }
    absl::StatusOr<Kernel> kernel =
        MakeKernel(file_, request.name, request.signature, request.launch);
    FARCALL_RETURN_IF_ERROR(WithContext(kernel.status(), request.name));
    return std::make_shared<KernelCallable>(*std::move(kernel));
  }

  bool TakesLaunchSizes() const override { return true; }

 private:
  const std::shared_ptr<Kernels> file_;
};

// The kind of device that the file is for, if it holds kernels.
std::optional<DLDeviceType> DeviceTypeOf(const ModuleFile& file) {
  if (IsCubin(file.contents) || file.extension == ".ptx" || file.extension == ".cubin") {
    return kDLCUDA;
  }
  if (file.extension == ".cl") return kDLOpenCL;
  return std::nullopt;
}

bool Accepts(const ModuleFile& file) { return DeviceTypeOf(file).has_value(); }

// It fails if the kernels build for none of the devices.
absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
  std::string_view code = file.contents;
  if (!IsCubin(code)) {
    if (code.empty() || code.find('\0') != std::string_view::npos) {
      return Failure(ErrorKind::kBadModule, file.name,
                     code.empty() ? " is empty" : " is neither a cubin nor UTF-8 text");
    }
    if (code.starts_with("\xEF\xBB\xBF")) code.remove_prefix(3);
  }
  auto kernels =
      std::make_shared<Kernels>(file.name, DeviceTypeOf(file).value_or(kDLCPU), std::string(code));
  FARCALL_RETURN_IF_ERROR(kernels->Settle());
  return std::make_unique<KernelModule>(std::move(kernels));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::kernels
