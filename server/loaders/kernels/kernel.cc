#include "server/loaders/kernels/kernel.h"

#include <algorithm>

#include "common/types/parser.h"
#include "server/call/frame.h"
#include "server/loaders/kernels/arguments.h"
#include "server/loaders/kernels/prototype.h"
#include "server/loaders/kernels/report.h"

namespace farcall::server::kernels {
namespace {

constexpr size_t kMostAxes = 3;

struct Kernel {
  std::shared_ptr<KernelFile> file;
  std::string name;  // As the user gave it.
  std::string symbol;
  Prototype prototype;
  types::Signature signature;
  std::vector<types::Expr> grid;
  std::vector<types::Expr> block;
};

class KernelInvocation final : public Frame {
 public:
  explicit KernelInvocation(const Kernel& kernel)
      : Frame(kernel.name, kernel.signature), kernel_(kernel) {}

  absl::Status Prepare(DLDevice place) {
    KernelCall call = {kernel_.symbol};
    FARCALL_RETURN_IF_ERROR(AddArguments(signature(), bindings(), values(), place, call));
    FARCALL_RETURN_IF_ERROR(kernel_.prototype.CheckElements(call));
    FARCALL_ASSIGN_OR_RETURN(call.grid, Sizes("the grid", kernel_.grid, 0));
    FARCALL_ASSIGN_OR_RETURN(call.block, Sizes("the block", kernel_.block, 1));
    if (std::ranges::count(call.grid, 0) != 0) return absl::OkStatus();
    for (size_t i = 0; i < call.block.size(); ++i) {
      call.grid[i] = (call.grid[i] + call.block[i] - 1) / call.block[i] * call.block[i];
    }
    if (!call.block.empty()) block_threads_ = call.block_threads();
    FARCALL_ASSIGN_OR_RETURN(Program * program, kernel_.file->For(place));
    FARCALL_ASSIGN_OR_RETURN(launch_, program->Prepare(std::move(call)));
    return absl::OkStatus();
  }

  absl::Status Run(uint64_t times) override {
    if (launch_) return WithContext(launch_->Start(times), name());
    if (times == 1) return absl::OkStatus();
    return BadArgument(name(), ": the grid is empty, so there is nothing to time");
  }

  absl::Status Explain(uint64_t budget_ns, v1::Profile& profile) override {
    v1::KernelProfile& kernel = *profile.mutable_kernel();
    kernel.set_name(name());
    if (block_threads_) kernel.set_block_threads(*block_threads_);
    if (launch_) ReportResources(launch_->Resources(), profile);
    if (const absl::Status timed = ReportTransfers(Operands(), budget_ns, kernel); !timed.ok()) {
      kernel.clear_upload_ns();
      kernel.clear_download_ns();
      profile.add_notes(Cat("the transfers were not timed: ", timed.message()));
    }
    return absl::OkStatus();
  }

 private:
  bool TakesLocalMemory() const override { return true; }

  absl::StatusOr<std::vector<size_t>> Sizes(const char* what, const std::vector<types::Expr>& axes,
                                            int64_t least) const {
    std::vector<size_t> sizes;
    for (const types::Expr& axis : axes) {
      const absl::StatusOr<int64_t> size = types::Evaluate(axis, bindings().dimensions);
      FARCALL_RETURN_IF_ERROR(WithContext(size.status(), what));
      if (*size < least) return BadArgument(what, " has the size ", *size, " on one axis");
      sizes.push_back(*size);
    }
    return sizes;
  }

  const Kernel& kernel_;
  std::unique_ptr<Launch> launch_;       // Null if the grid is empty.
  std::optional<size_t> block_threads_;  // Unless the driver picks the block.
};

class KernelCallable final : public Callable {
 public:
  explicit KernelCallable(Kernel kernel) : kernel_(std::move(kernel)) {}

  absl::StatusOr<std::unique_ptr<Invocation>> Bind(PackedArgs args) const override {
    DLDevice place = kernel_.file->home();
    for (const Operand& operand : OperandsOf(nullptr, {args.data(), args.size()})) {
      if (operand.tensor.device().device_type != place.device_type) continue;
      place = operand.tensor.device();
      break;
    }
    auto call = std::make_unique<KernelInvocation>(kernel_);
    FARCALL_RETURN_IF_ERROR(call->Bind(args, place));
    FARCALL_RETURN_IF_ERROR(WithContext(call->Prepare(place), kernel_.name));
    return call;
  }

  std::string signature() const override { return kernel_.signature.text(); }

 private:
  const Kernel kernel_;
};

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

absl::StatusOr<Kernel> MakeKernel(std::shared_ptr<KernelFile> file,
                                  const types::NamedFunction& found,
                                  const FunctionRequest& request) {
  FARCALL_ASSIGN_OR_RETURN(const Program* program, file->For(file->home()));
  Prototype prototype(*program, found, file->home().device_type);
  const LaunchSizes& sizes = request.launch;
  if (request.signature.empty() || sizes.grid.empty()) {
    const std::string takes = prototype.Text();
    return BadArgument("a kernel needs a signature and a grid, such as --signature ",
                       "'(x: f32[n], out y: f32[n], n: i32)' --grid n ",
                       "(signature= and grid= in Python)", takes.empty() ? "" : "; this one takes ",
                       takes);
  }
  if (sizes.grid.size() > kMostAxes ||
      (!sizes.block.empty() && sizes.block.size() != sizes.grid.size())) {
    return BadArgument("the grid has 1 to ", kMostAxes, " axes, and the block has as many");
  }
  FARCALL_ASSIGN_OR_RETURN(types::Signature signature, types::Signature::Parse(request.signature));
  FARCALL_RETURN_IF_ERROR(prototype.Check(signature));
  FARCALL_ASSIGN_OR_RETURN(auto grid, ParseAxes("the grid", sizes.grid));
  FARCALL_ASSIGN_OR_RETURN(auto block, ParseAxes("the block", sizes.block));
  return Kernel{std::move(file),      request.name,    found.symbol,    std::move(prototype),
                std::move(signature), std::move(grid), std::move(block)};
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Callable>> FindKernel(std::shared_ptr<KernelFile> file,
                                                           const FunctionRequest& request) {
  FARCALL_ASSIGN_OR_RETURN(const types::NamedFunction found, file->Find(request.name));
  absl::StatusOr<Kernel> kernel = MakeKernel(std::move(file), found, request);
  FARCALL_RETURN_IF_ERROR(WithContext(kernel.status(), request.name));
  return std::make_shared<KernelCallable>(*std::move(kernel));
}

}  // namespace farcall::server::kernels
