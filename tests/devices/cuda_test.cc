// What is particular to CUDA.
#include <algorithm>

#include "tests/devices/device_test.h"
#include "tests/devices/driver.h"

namespace farcall {
namespace {

using namespace std::chrono_literals;

using Cuda = DeviceTest;

TEST_P(Cuda, RefusesToTimeWorkOnAnotherStream) {
  const PackedFunc stray = session().Load(TestModule("streams"))["clear_on_own_stream"];
  const Tensor x = session().Empty({GetParam().stand_in ? 1 << 20 : 64 << 20}, kFloat32, device());
  EXPECT_THAT([&] { session().Bench(stray, {.number = 4, .repeat = 5, .in_place = true}, x); },
              Fails(ErrorKind::kWrongResult, "leaves work on another stream"));
}

TEST_P(Cuda, SaysWhatIsWrongWithAKernelsUse) {
  const Tensor x = Place({1});
  EXPECT_THAT(
      [&] {
        Kernel("add_to", {"(inout x: f32[n], step: f32, n: i32)", {}, {}, {"n"}, {"4096"}})(x, 1);
      },
      Fails(ErrorKind::kBadArgument, "grid and block"));
  EXPECT_THAT(
      [&] {
        session().Function(kernels(), "vector_sum", {.signature = kSum, .grid = {"n"}})(x, x);
      },
      Fails(ErrorKind::kBadArgument, "needs the size of its block"));
  EXPECT_THAT(kernels().FunctionNames(), testing::IsSupersetOf({"matmul", "vector_sum"}));
}

TEST_P(Cuda, FindsKernelsByTheirCxxNames) {
  EXPECT_THAT(kernels().FunctionNames(),
              testing::IsSupersetOf({"apply", "demo::scale<float, 2>", "demo::scale<float, 3>"}));
  const FunctionOptions options = {.signature = "(x: {data: f32[n], size: i32})"};
  const Tensor x = Place({1, 2, 3});
  const Map span = Map::Of({{"data", x}, {"size", 2}});
  Kernel("demo::scale<float, 2>", options)(span);
  Kernel("scale<float,3u>", options)(span);
  EXPECT_THAT(Read(x), testing::ElementsAre(6, 12, 3));
  EXPECT_THAT([&] { Kernel("scale", options)(span); },
              Fails(ErrorKind::kBadArgument, "has 2 kernels named scale; name one of 'demo::"));
  EXPECT_THAT([&] { Kernel("add_to", {"(inout x: f32[n], step: f32, n: f32 = 3)"})(x, 1); },
              Fails(ErrorKind::kBadArgument, "parameter 2 (int) is given f32"));
}

INSTANTIATE_TEST_SUITE_P(Devices, Cuda, testing::Values(kCuda, kStandIn),
                         testing::PrintToStringParamName());

// The median time of the suite's product of two square matrices, by this process's own events.
double LocalProductNs(const std::string& ptx, int size, uint64_t launches) {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUstream stream = nullptr;
  CUevent events[2] = {};
  CUdeviceptr matrices[3] = {};
  EXPECT_EQ(CUDA(cuInit)(0), CUDA_SUCCESS);
  CUDA(cuDevicePrimaryCtxRetain)(&context, 0);
  CUDA(cuCtxSetCurrent)(context);
  CUDA(cuModuleLoadDataEx)(&module, ptx.c_str(), 0, nullptr, nullptr);
  EXPECT_EQ(CUDA(cuModuleGetFunction)(&kernel, module, "matmul"), CUDA_SUCCESS);
  CUDA(cuStreamCreate)(&stream, CU_STREAM_DEFAULT);
  for (CUevent& event : events) CUDA(cuEventCreate)(&event, CU_EVENT_DEFAULT);
  for (CUdeviceptr& matrix : matrices) {
    CUDA(cuMemAlloc)(&matrix, sizeof(float) * size * size);
    CUDA(cuMemsetD8Async)(matrix, 0, sizeof(float) * size * size, stream);
  }
  void* parameters[] = {&matrices[0], &matrices[1], &matrices[2], &size, &size, &size};
  const auto launch = CUDA(cuLaunchKernel);
  const auto record = CUDA(cuEventRecord);
  std::vector<float> samples(101);
  for (float& ms : samples) {
    record(events[0], stream);
    for (uint64_t i = 0; i < launches; ++i) {
      launch(kernel, size / 16, size / 16, 1, 16, 16, 1, 0, stream, parameters, nullptr);
    }
    record(events[1], stream);
    EXPECT_EQ(CUDA(cuEventSynchronize)(events[1]), CUDA_SUCCESS);
    CUDA(cuEventElapsedTime)(&ms, events[0], events[1]);
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2] * 1e6 / static_cast<double>(launches);
}

using CudaClock = DeviceTest;

// It is a measurement, so only `./dev test gpu` runs it.
TEST_P(CudaClock, DISABLED_AgreesWithLocalEvents) {
  for (const int size : {64, 256, 1024}) {
    const Tensor zeros = session().Full({size, size}, Floats({0}), device());
    const BenchResult ours = session().Bench(Product(), {}, zeros, zeros);
    const double local_ns =
        LocalProductNs(ValueOrThrow(ReadFile(kernels_file())), size, ours.number);
    std::cout << size << ": " << ours.median_ns << " ns, and locally " << local_ns << " ns\n";
    EXPECT_NEAR(ours.median_ns, local_ns, std::max(0.01 * local_ns, 1e3));
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, CudaClock, testing::Values(kCuda),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace farcall
