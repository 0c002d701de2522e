// NVIDIA's GPUs. Each is used through its primary context, which CUDA's runtime uses too, so a
// module's own CUDA code can take these tensors and this stream.
#include "server/plugin/plugin.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "server/devices/cuda/module.h"
#include "server/devices/cuda/nvml.h"

namespace farcall::server::cuda {
namespace {

// The GPU moves one of two such buffers while the CPU copies the other.
constexpr size_t kStageSize = 4 << 20;

CUdeviceptr AddressOf(const Tensor& tensor) { return reinterpret_cast<CUdeviceptr>(tensor.data()); }

class CudaDevice final : public Accelerator {
 public:
  CudaDevice(CUdevice id, int number) : id_(id), place_{kDLCUDA, number} {}

  DeviceFacts Describe() const override {
    char name[256] = {};
    api.cuDeviceGetName(name, sizeof(name) - 1, id_);
    size_t memory = 0;
    api.cuDeviceTotalMem(&memory, id_);
    return {name, memory,
            static_cast<uint32_t>(Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
            Cat("sm_", Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))};
  }

  Sensors ReadSensors() override {
    char bus_id[32] = {};
    api.cuDeviceGetPCIBusId(bus_id, sizeof(bus_id) - 1, id_);
    return ReadNvml(bus_id);
  }

  absl::Status Activate() override {
    if (context_ == nullptr) {
      FARCALL_RETURN_IF_ERROR(Check(api.cuDevicePrimaryCtxRetain(&context_, id_), "open it"));
    }
    FARCALL_RETURN_IF_ERROR(Check(api.cuCtxSetCurrent(context_), "open it"));
    if (stream_ != nullptr) return absl::OkStatus();
    for (CUevent* event : {&first_, &last_, &stages_[0].moved, &stages_[1].moved}) {
      FARCALL_RETURN_IF_ERROR(Check(api.cuEventCreate(event, CU_EVENT_DEFAULT), "open it"));
    }
    for (Stage& stage : stages_) {
      FARCALL_RETURN_IF_ERROR(Check(api.cuMemAllocHost(&stage.memory, kStageSize), "open it"));
    }
    // Such a stream waits for the legacy default one, so a launch that names none is timed too.
    return Check(api.cuStreamCreate(&stream_, CU_STREAM_DEFAULT), "open it");
  }

  void* stream() const override { return stream_; }

  absl::StatusOr<Tensor> Allocate(const Shape& shape, DLDataType dtype) override {
    const uint64_t size = internal::CheckedByteSize(shape, dtype);
    const Current current(context_);
    CUdeviceptr address = 0;
    FARCALL_RETURN_IF_ERROR(Check(api.cuMemAlloc(&address, std::max<uint64_t>(size, 1)),
                                  Cat("allocate ", size, " bytes on ", ToString(place_))));
    const auto release = [context = context_](void* memory) {
      const Current freeing(context);
      api.cuMemFree(reinterpret_cast<CUdeviceptr>(memory));
    };
    return WrapMemory({reinterpret_cast<void*>(address), release}, place_, shape, dtype);
  }

  absl::StatusOr<Tensor> PartOf(const Tensor& whole, uint64_t offset, const Shape& shape,
                                DLDataType dtype) override {
    void* const part = reinterpret_cast<void*>(AddressOf(whole) + offset);
    return WrapMemory({std::make_shared<Tensor>(whole), part}, place_, shape, dtype);
  }

  absl::Status Fill(const Tensor& tensor, char byte) override {
    if (tensor.byte_size() == 0) return absl::OkStatus();
    const Current current(context_);
    const CUresult code = api.cuMemsetD8Async(AddressOf(tensor), byte, tensor.byte_size(), stream_);
    return Check(code == CUDA_SUCCESS ? api.cuStreamSynchronize(stream_) : code, "fill a tensor");
  }

  absl::Status Copy(const Tensor& from, const Tensor& to) override {
    if (from.byte_size() == 0) return absl::OkStatus();
    const Current current(context_);
    CUresult code = CUDA_SUCCESS;
    if (IsOnHost(from)) {
      code = Upload(BytesOf(from), AddressOf(to));
    } else if (IsOnHost(to)) {
      code = Download(AddressOf(from), BytesOf(to));
    } else {
      code = api.cuMemcpyDtoDAsync(AddressOf(to), AddressOf(from), from.byte_size(), stream_);
    }
    return Check(code == CUDA_SUCCESS ? api.cuStreamSynchronize(stream_) : code, "copy a tensor");
  }

  absl::Status Synchronize() override {
    const Current current(context_);
    return Check(api.cuCtxSynchronize(), "finish its work");
  }

  absl::StatusOr<Elapsed> Time(absl::FunctionRef<absl::Status()> work) override {
    const Current current(context_);
    FARCALL_RETURN_IF_ERROR(Check(api.cuEventRecord(first_, stream_), "start timing"));
    FARCALL_RETURN_IF_ERROR(work());
    FARCALL_RETURN_IF_ERROR(Check(api.cuEventRecord(last_, stream_), "finish its work"));
    FARCALL_RETURN_IF_ERROR(Check(api.cuEventSynchronize(last_), "finish its work"));
    const auto ended = std::chrono::steady_clock::now();
    FARCALL_RETURN_IF_ERROR(Check(api.cuCtxSynchronize(), "finish its work"));
    const std::chrono::nanoseconds stray = std::chrono::steady_clock::now() - ended;
    float ms = 0;
    FARCALL_RETURN_IF_ERROR(Check(api.cuEventElapsedTime(&ms, first_, last_), "read its clock"));
    return Elapsed{.timed_ns = static_cast<uint64_t>(std::llround(ms * 1e6)),
                   .stray_ns = static_cast<uint64_t>(stray.count())};
  }

  absl::Status FlushCache(std::span<const Tensor>) override {
    if (!ballast_.defined()) {
      const int64_t size = int64_t{2} * std::max(Attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE), 1);
      FARCALL_ASSIGN_OR_RETURN(ballast_, Allocate({size}, DataTypeOf<uint8_t>()));
    }
    // It does not wait: the launch then reaches the GPU meanwhile, and its delay is not timed.
    const Current current(context_);
    return Check(api.cuMemsetD8Async(AddressOf(ballast_), 0, ballast_.byte_size(), stream_),
                 "empty the cache");
  }

  absl::StatusOr<std::unique_ptr<Program>> Build(const std::string& code,
                                                 const std::string& /*options*/) override {
    return LoadModule({id_, context_, stream_}, code);
  }

 private:
  struct Stage {
    void* memory = nullptr;  // Pinned.
    CUevent moved = nullptr;
  };

  int Attribute(CUdevice_attribute attribute) const { return AttributeOf(id_, attribute); }

  const Stage& StageAt(size_t offset) const { return stages_[offset / kStageSize % 2]; }

  CUresult Upload(std::span<const char> from, CUdeviceptr to) const {
    CUresult code = CUDA_SUCCESS;
    for (size_t at = 0; at < from.size() && code == CUDA_SUCCESS; at += kStageSize) {
      const size_t size = std::min(kStageSize, from.size() - at);
      api.cuEventSynchronize(StageAt(at).moved);
      std::memcpy(StageAt(at).memory, &from[at], size);
      code = api.cuMemcpyHtoDAsync(to + at, StageAt(at).memory, size, stream_);
      api.cuEventRecord(StageAt(at).moved, stream_);
    }
    return code;
  }

  CUresult Download(CUdeviceptr from, std::span<char> to) const {
    const auto start = [&](size_t at) {
      if (at >= to.size()) return CUDA_SUCCESS;
      const CUresult code = api.cuMemcpyDtoHAsync(StageAt(at).memory, from + at,
                                                  std::min(kStageSize, to.size() - at), stream_);
      api.cuEventRecord(StageAt(at).moved, stream_);
      return code;
    };
    CUresult code = start(0);
    for (size_t at = 0; at < to.size() && code == CUDA_SUCCESS; at += kStageSize) {
      code = start(at + kStageSize);
      api.cuEventSynchronize(StageAt(at).moved);
      std::memcpy(&to[at], StageAt(at).memory, std::min(kStageSize, to.size() - at));
    }
    return code;
  }

  const CUdevice id_;
  const DLDevice place_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUevent first_ = nullptr;
  CUevent last_ = nullptr;
  Stage stages_[2];
  Tensor ballast_;
};

absl::StatusOr<std::vector<Accelerator*>> FindAll() {
  FARCALL_RETURN_IF_ERROR(OpenApi());
  int count = 0;
  FARCALL_RETURN_IF_ERROR(Check(api.cuDeviceGetCount(&count), "count the GPUs"));
  std::vector<Accelerator*> all;
  for (int number = 0; number < count; ++number) {
    CUdevice id = 0;
    FARCALL_RETURN_IF_ERROR(Check(api.cuDeviceGet(&id, number), "count the GPUs"));
    all.push_back(new CudaDevice(id, number));
  }
  return all;
}

class CudaDriver final : public Driver {
 public:
  absl::StatusOr<std::vector<Accelerator*>> Open() override { return FindAll(); }
};

}  // namespace

FARCALL_PLUGIN(Driver, CudaDriver);

}  // namespace farcall::server::cuda
