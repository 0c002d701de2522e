// OpenCL's devices: those of every platform, numbered in the driver's order. The `data` of a tensor
// is its cl_mem.
#include "server/plugin/plugin.h"

#include <algorithm>

#include "server/devices/opencl/program.h"

namespace farcall::server::opencl {
namespace {

// Twice the device's cache, within these. Drivers often report a smaller one than there is.
constexpr uint64_t kLeastBallast = 16 << 20;
constexpr uint64_t kMostBallast = 128 << 20;

cl_mem BufferOf(const Tensor& tensor) { return static_cast<cl_mem>(tensor.dl().data); }

class OpenClDevice final : public Accelerator {
 public:
  OpenClDevice(cl_device_id id, int number) : id_(id), place_{kDLOpenCL, number} {}

  DeviceFacts Describe() const override {
    return {TextOf(api.clGetDeviceInfo, id_, CL_DEVICE_NAME),
            NumberOf<cl_ulong>(api.clGetDeviceInfo, id_, CL_DEVICE_GLOBAL_MEM_SIZE),
            NumberOf<cl_uint>(api.clGetDeviceInfo, id_, CL_DEVICE_MAX_COMPUTE_UNITS)};
  }

  absl::Status Activate() override { return queue_.Open(id_); }
  void* stream() const override { return queue_.get(); }

  absl::StatusOr<Tensor> Allocate(const Shape& shape, DLDataType dtype) override {
    const uint64_t size = internal::CheckedByteSize(shape, dtype);
    cl_int code = CL_SUCCESS;
    const std::shared_ptr<void> buffer =
        Owned<cl_mem>(api.clCreateBuffer(queue_.context(), CL_MEM_READ_WRITE,
                                         std::max<uint64_t>(size, 1), nullptr, &code),
                      api.clReleaseMemObject);
    FARCALL_RETURN_IF_ERROR(Check(code, Cat("allocate ", size, " bytes on ", ToString(place_))));
    return WrapMemory(buffer, place_, shape, dtype);
  }

  // A buffer lasts for as long as its sub-buffers do.
  absl::StatusOr<Tensor> PartOf(const Tensor& whole, uint64_t offset, const Shape& shape,
                                DLDataType dtype) override {
    const cl_buffer_region region = {static_cast<size_t>(offset),
                                     std::max<size_t>(internal::CheckedByteSize(shape, dtype), 1)};
    cl_int code = CL_SUCCESS;
    const std::shared_ptr<void> part =
        Owned<cl_mem>(api.clCreateSubBuffer(BufferOf(whole), CL_MEM_READ_WRITE,
                                            CL_BUFFER_CREATE_TYPE_REGION, &region, &code),
                      api.clReleaseMemObject);
    FARCALL_RETURN_IF_ERROR(Check(code, "place a tensor between its guards"));
    return WrapMemory(part, place_, shape, dtype);
  }

  absl::Status Fill(const Tensor& tensor, char byte) override {
    if (tensor.byte_size() == 0) return absl::OkStatus();
    FARCALL_RETURN_IF_ERROR(
        Check(api.clEnqueueFillBuffer(queue_.get(), BufferOf(tensor), &byte, sizeof(byte), 0,
                                      tensor.byte_size(), 0, nullptr, nullptr),
              "fill a tensor"));
    return queue_.Finish();
  }

  absl::Status Copy(const Tensor& from, const Tensor& to) override {
    const uint64_t size = from.byte_size();
    if (size == 0) return absl::OkStatus();
    const uint64_t from_at = from.dl().byte_offset;
    const uint64_t to_at = to.dl().byte_offset;
    cl_int code = CL_SUCCESS;
    if (IsOnHost(from)) {
      code = api.clEnqueueWriteBuffer(queue_.get(), BufferOf(to), CL_TRUE, to_at, size, from.data(),
                                      0, nullptr, nullptr);
    } else if (IsOnHost(to)) {
      code = api.clEnqueueReadBuffer(queue_.get(), BufferOf(from), CL_TRUE, from_at, size,
                                     to.data(), 0, nullptr, nullptr);
    } else {
      code = api.clEnqueueCopyBuffer(queue_.get(), BufferOf(from), BufferOf(to), from_at, to_at,
                                     size, 0, nullptr, nullptr);
    }
    FARCALL_RETURN_IF_ERROR(Check(code, "copy a tensor"));
    return queue_.Finish();
  }

  absl::Status Synchronize() override { return queue_.Finish(); }

  absl::StatusOr<Elapsed> Time(absl::FunctionRef<absl::Status()> work) override {
    return queue_.Time(work);
  }

  absl::Status FlushCache(std::span<const Tensor>) override {
    if (!ballast_.defined()) {
      const auto cache =
          NumberOf<cl_ulong>(api.clGetDeviceInfo, id_, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
      const auto size = static_cast<int64_t>(std::clamp(2 * cache, kLeastBallast, kMostBallast));
      FARCALL_ASSIGN_OR_RETURN(ballast_, Allocate({size / 4}, DataTypeOf<cl_uint>()));
    }
    const cl_uint pattern = 1;
    FARCALL_RETURN_IF_ERROR(
        Check(api.clEnqueueFillBuffer(queue_.get(), BufferOf(ballast_), &pattern, sizeof(pattern),
                                      0, ballast_.byte_size(), 0, nullptr, nullptr),
              "empty the cache"));
    return queue_.Finish();
  }

  absl::StatusOr<std::unique_ptr<Program>> Build(const std::string& code,
                                                 const std::string& options) override {
    return BuildProgram(queue_, id_, code, options);
  }

 private:
  const cl_device_id id_;
  const DLDevice place_;
  Queue queue_;
  Tensor ballast_;
};

// Calls a function that lists things twice: for their count, and for them.
template <typename Handle, typename Query, typename... Subject>
std::vector<Handle> ListOf(Query query, Subject... subject) {
  cl_uint count = 0;
  if (query(subject..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Handle> all(count);
  query(subject..., count, all.data(), nullptr);
  return all;
}

absl::StatusOr<std::vector<Accelerator*>> FindAll() {
  FARCALL_RETURN_IF_ERROR(OpenApi());
  std::vector<Accelerator*> all;
  for (cl_platform_id platform : ListOf<cl_platform_id>(api.clGetPlatformIDs)) {
    for (cl_device_id id : ListOf<cl_device_id>(api.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      all.push_back(new OpenClDevice(id, static_cast<int>(all.size())));
    }
  }
  return all;
}

class OpenClDriver final : public Driver {
 public:
  absl::StatusOr<std::vector<Accelerator*>> Open() override { return FindAll(); }
};

}  // namespace

FARCALL_PLUGIN(Driver, OpenClDriver);

}  // namespace farcall::server::opencl
