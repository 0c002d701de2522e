#include "server/devices/cuda/launch.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace farcall::server::cuda {
namespace {

// A driver that cannot say how many parameters a kernel has reads as many as it has.
constexpr size_t kSpareParameters = 64;
// The most that a kernel's parameters may take in all.
constexpr size_t kMostParameterBytes = 32 << 10;

class StreamLaunch final : public Launch {
 public:
  StreamLaunch(const Gpu& gpu, CUfunction kernel, KernelCall call)
      : gpu_(gpu), kernel_(kernel), call_(std::move(call)) {}

  absl::Status Bind() {
    if (call_.block.empty()) return BadArgument("a CUDA kernel needs the size of its block too");
    for (size_t axis = 0; axis < call_.grid.size(); ++axis) {
      const size_t blocks = call_.grid[axis] / call_.block[axis];
      if (std::max(blocks, call_.block[axis]) > INT32_MAX) {
        return BadArgument("the grid is too large");
      }
      blocks_[axis] = blocks;
      threads_[axis] = call_.block[axis];
    }
    for (KernelCall::Argument& argument : call_.arguments) {
      if (argument.kind == KernelParameter::Kind::kPointer) {
        const auto address = reinterpret_cast<CUdeviceptr>(
            argument.tensor.defined() ? argument.tensor.data() : nullptr);
        argument.bytes.assign(reinterpret_cast<const char*>(&address), sizeof(address));
      }
      parameters_.push_back(argument.bytes.data());
    }
    static char zeros[kMostParameterBytes] = {};
    parameters_.insert(parameters_.end(), kSpareParameters, zeros);
    return AllowSharedMemory();
  }

  absl::Status Start(uint64_t times) override {
    const Current current(gpu_.context);
    CUresult code = CUDA_SUCCESS;
    for (; times != 0 && code == CUDA_SUCCESS; --times) {
      code = api.cuLaunchKernel(kernel_, blocks_[0], blocks_[1], blocks_[2], threads_[0],
                                threads_[1], threads_[2], call_.shared_bytes, gpu_.stream,
                                parameters_.data(), nullptr);
    }
    return Check(code, "launch it with that grid and block");
  }

  KernelResources Resources() const override {
    const Current current(gpu_.context);
    KernelResources resources = {
        .registers = Ask(CU_FUNC_ATTRIBUTE_NUM_REGS),
        .local_bytes = Ask(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + call_.shared_bytes,
        .private_bytes = Ask(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
        .most_block_threads = Ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        .warp_threads = Ask(CU_DEVICE_ATTRIBUTE_WARP_SIZE)};
    if (resources.private_bytes == 0) {
      resources.spill_bytes = 0;
    } else {
      resources.note =
          "CUDA's driver does not tell spilled registers from a thread's arrays; nvcc warns of "
          "spills as it compiles a .cu file";
    }
    AddOccupancy(resources);
    return resources;
  }

 private:
  uint32_t Ask(CUfunction_attribute attribute) const {
    int value = 0;
    api.cuFuncGetAttribute(&value, attribute, kernel_);
    return value;
  }
  uint32_t Ask(CUdevice_attribute attribute) const { return AttributeOf(gpu_.device, attribute); }

  // A block gets more than 48 KiB only if the kernel has asked for it.
  absl::Status AllowSharedMemory() const {
    const Current current(gpu_.context);
    if (call_.shared_bytes <= Ask(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)) {
      return absl::OkStatus();
    }
    const uint64_t needed = call_.shared_bytes + Ask(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    const uint64_t most = Ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    if (needed > most) {
      return BadArgument("a block needs ", needed, " bytes of shared memory, but the device has ",
                         most);
    }
    return Check(api.cuFuncSetAttribute(kernel_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        static_cast<int>(call_.shared_bytes)),
                 "give it that much shared memory");
  }

  // The driver gives the number of blocks that fit, but not the reason. That is taken to be the
  // resource that has room for the fewest.
  void AddOccupancy(KernelResources& resources) const {
    const double warp = resources.warp_threads.value_or(0);
    const double most_threads = Ask(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    int blocks = 0;
    if (warp == 0 || most_threads == 0 ||
        api.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel_,
                                                        static_cast<int>(call_.block_threads()),
                                                        call_.shared_bytes) != CUDA_SUCCESS) {
      return;
    }
    const double threads = std::ceil(static_cast<double>(call_.block_threads()) / warp) * warp;
    resources.occupancy = blocks * threads / most_threads;
    if (resources.occupancy >= 1) return;
    // Registers are handed out to a thread in eights.
    const double registers = std::ceil(resources.registers.value_or(0) / 8.0) * 8 * threads;
    const double shared = static_cast<double>(resources.local_bytes.value_or(0)) +
                          Ask(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    const auto room = [](double has, double takes) {
      return std::floor(has / std::max(takes, 1.0));
    };
    const std::pair<double, const char*> limits[] = {
        {std::min<double>(room(most_threads, threads),
                          Ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)),
         "the block's size"},
        {room(Ask(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR), registers), "registers"},
        {room(Ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR), shared),
         "shared memory"}};
    resources.occupancy_limit =
        std::ranges::min_element(limits, {}, &std::pair<double, const char*>::first)->second;
  }

  const Gpu gpu_;
  const CUfunction kernel_;
  KernelCall call_;
  std::array<unsigned, 3> blocks_ = {1, 1, 1};
  std::array<unsigned, 3> threads_ = {1, 1, 1};
  std::vector<void*> parameters_;  // They point into `call_`.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Launch>> PrepareLaunch(const Gpu& gpu, CUfunction kernel,
                                                      KernelCall call) {
  auto launch = std::make_unique<StreamLaunch>(gpu, kernel, std::move(call));
  FARCALL_RETURN_IF_ERROR(launch->Bind());
  return launch;
}

}  // namespace farcall::server::cuda
