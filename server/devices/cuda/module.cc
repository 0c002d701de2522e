#include "server/devices/cuda/module.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"

namespace farcall::server::cuda {
namespace {

constexpr size_t kLogSize = 64 << 10;
// A driver that cannot say how many parameters a kernel has reads as many as it has.
constexpr size_t kSpareParameters = 64;

// The driver lists kernels only since CUDA 12.4. In PTX each follows `.entry`, and in a cubin each
// has a section of constants for its parameters.
std::set<std::string> LikelyNames(const std::string& code) {
  const std::string_view mark = code.starts_with("\177ELF") ? ".nv.constant0." : ".entry";
  const auto is_of_name = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; };
  std::set<std::string> names;
  for (size_t at = code.find(mark); at != std::string::npos; at = code.find(mark, at + 1)) {
    const auto begin =
        std::find_if_not(code.begin() + at + mark.size(), code.end(), absl::ascii_isspace);
    names.emplace(begin, std::find_if_not(begin, code.end(), is_of_name));
  }
  return names;
}

absl::Status CheckParameters(CUfunction kernel, const KernelCall& call) {
  if (api.cuFuncGetParamInfo == nullptr) return absl::OkStatus();
  std::vector<size_t> sizes;
  for (size_t offset = 0, size = 0;
       api.cuFuncGetParamInfo(kernel, sizes.size(), &offset, &size) == CUDA_SUCCESS;) {
    sizes.push_back(size);
  }
  if (sizes.size() != call.arguments.size()) {
    return BadArgument("the kernel has ", sizes.size(), " parameters, but the signature has ",
                       call.arguments.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == call.arguments[i].size) continue;
    return BadArgument("parameter ", i, " takes ", sizes[i], " bytes, but ", call.arguments[i].size,
                       " in the signature");
  }
  return absl::OkStatus();
}

// One kernel with its parameters. It must not move.
struct BoundKernel {
  CUfunction kernel = nullptr;
  KernelCall call;
  std::array<unsigned, 3> blocks = {1, 1, 1};
  std::array<unsigned, 3> threads = {1, 1, 1};
  std::vector<void*> parameters;
  uint64_t zero = 0;
};

class CudaProgram final : public Program {
 public:
  CudaProgram(CUcontext context, CUstream stream, CUmodule module, const std::string& code)
      : context_(context), stream_(stream), module_(module) {
    for (const std::string& name : LikelyNames(code)) {
      CUfunction kernel = nullptr;
      if (api.cuModuleGetFunction(&kernel, module, name.c_str()) == CUDA_SUCCESS) {
        names_.push_back(name);
      }
    }
  }

  ~CudaProgram() override {
    const Current current(context_);
    api.cuModuleUnload(module_);
  }

  std::vector<std::string> Names() const override { return names_; }

  absl::StatusOr<Launcher> Prepare(KernelCall call) override {
    if (call.block.empty()) return BadArgument("a CUDA kernel needs the size of its block too");
    const auto bound = std::make_shared<BoundKernel>();
    for (KernelCall::Argument& argument : call.arguments) {
      if (!argument.tensor.defined()) continue;
      argument.bits = reinterpret_cast<uintptr_t>(argument.tensor.data());
      argument.size = sizeof(CUdeviceptr);
    }
    for (size_t axis = 0; axis < call.grid.size(); ++axis) {
      const size_t blocks = call.grid[axis] / call.block[axis];
      if (std::max(blocks, call.block[axis]) > INT32_MAX)
        return BadArgument("the grid is too large");
      bound->blocks[axis] = blocks;
      bound->threads[axis] = call.block[axis];
    }
    const Current current(context_);
    FARCALL_RETURN_IF_ERROR(
        Check(api.cuModuleGetFunction(&bound->kernel, module_, call.name.c_str()), "find it"));
    FARCALL_RETURN_IF_ERROR(CheckParameters(bound->kernel, call));
    bound->call = std::move(call);
    for (auto& argument : bound->call.arguments) bound->parameters.push_back(&argument.bits);
    bound->parameters.insert(bound->parameters.end(), kSpareParameters, &bound->zero);
    return Launcher([this, bound](uint64_t times) { return Launch(*bound, times); });
  }

 private:
  absl::Status Launch(BoundKernel& bound, uint64_t times) const {
    const Current current(context_);
    const auto& [x, y, z] = bound.blocks;
    CUresult code = CUDA_SUCCESS;
    for (; times != 0 && code == CUDA_SUCCESS; --times) {
      code = api.cuLaunchKernel(bound.kernel, x, y, z, bound.threads[0], bound.threads[1],
                                bound.threads[2], 0, stream_, bound.parameters.data(), nullptr);
    }
    return Check(code, "launch it with that grid and block");
  }

  const CUcontext context_;
  const CUstream stream_;
  const CUmodule module_;
  std::vector<std::string> names_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> LoadModule(CUcontext context, CUstream stream,
                                                    const std::string& code) {
  const Current current(context);
  std::string log(kLogSize, '\0');
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size())};
  CUmodule module = nullptr;
  const absl::Status loaded =
      Check(api.cuModuleLoadDataEx(&module, code.c_str(), std::size(options), options, values),
            "load it");
  if (loaded.ok()) return std::make_unique<CudaProgram>(context, stream, module, code);
  log.resize(std::min(log.find('\0'), log.size()));
  return Failure(ErrorKind::kBadModule, log, log.empty() ? "" : "\n", loaded.message());
}

}  // namespace farcall::server::cuda
