// What kernels can take, on every kind of accelerator.
#include <numeric>

#include "absl/strings/str_replace.h"
#include "tests/devices/device_test.h"

namespace farcall {
namespace {

using testing::ElementsAre;

constexpr const char* kApply =
    "(out y: f32[2], filter: {sign: i8, weights: f32x4, taps: (i16, i16, i16), offset: i64}, "
    "bias: f32x2)";

class Kernels : public DeviceTest {
 protected:
  PackedFunc BlockSums(const std::string& local) {
    return Kernel("block_sums",
                  {Cat("(x: f32[n], out sums: f32[(n+63)/64], ", local, ", n: i32)")});
  }
  PackedFunc Apply(const std::string& signature) {
    return Kernel("apply", {.signature = signature, .grid = {"1"}, .block = {"1"}});
  }
  PackedFunc Fill(const std::string& threads) {
    return Kernel("fill", {.signature = "(inout y: f32[n])", .grid = {threads}});
  }
};

TEST_P(Kernels, ReduceThroughLocalMemory) {
  std::vector<float> x(130);
  std::iota(x.begin(), x.end(), 0.0F);
  EXPECT_THAT(Read(BlockSums("local t: f32[64]")(Place(x))), ElementsAre(2016, 6112, 257));
  EXPECT_THAT([&] { BlockSums("local t: f32[n*1000000]")(Place(x)); },
              Fails(ErrorKind::kBadArgument, "memory, but the device has"));
  // More than CUDA gives a kernel unasked.
  if (device().device_type != kDLCUDA) return;
  EXPECT_THAT(Read(BlockSums("local t: f32[16000]")(Place({1, 2}))), ElementsAre(3));
}

TEST_P(Kernels, TakeStructsAndVectors) {
  const Map filter = Map::Of({{"sign", -1},
                              {"weights", List::Of({1, 2, 3, 4.5})},
                              {"taps", List::Of({7, 8, 9})},
                              {"offset", 1000}});
  const List bias = List::Of({0.25, 0.5});
  EXPECT_THAT(Read(Apply(kApply)(filter, bias)), ElementsAre(-45.5, 1009.25));
  EXPECT_THAT(Read(Apply(kApply)(Map::Of({{"offset", 3}}), bias)), ElementsAre(0.5, 3.25));
  EXPECT_THAT(
      [&] {
        Apply(kApply)(Map::Of({{"ofset", 3}}), bias);
      },
      Fails(ErrorKind::kBadArgument, "has the key 'ofset', but its fields are sign, "));
  EXPECT_THAT([&] { Apply(kApply)(filter, List::Of({1})); },
              Fails(ErrorKind::kBadArgument, "pass a list of 2 f32"));
  EXPECT_THAT([&] { Apply("(out y: f32[2], filter: {sign: i8}, bias: f32x2)")(Map::Of({}), bias); },
              Fails(ErrorKind::kBadArgument, "parameter 1 (Filter"));
  EXPECT_THAT(
      [&] {
        Apply(absl::StrReplaceAll(kApply, {{"f32x2", "f64"}}))(filter, 1);
      },
      Fails(ErrorKind::kBadArgument, "is given f64"));
}

TEST_P(Kernels, TakeLocalTensors) {
  const PackedFunc sum = Kernel("vector_sum", {kSum});
  const Tensor both = sum(Floats({1, 2}), Place({10, 20}));
  EXPECT_TRUE(both.is_on(device()));
  EXPECT_THAT(Read(both), ElementsAre(11, 22));
  const BenchOptions checked = {.repeat = 3, .expect = {Floats({2, 4})}};
  EXPECT_TRUE(session().Bench(sum, checked, Floats({1, 2}), Floats({1, 2})).conditions.accelerator);
}

TEST_P(Kernels, FailIfTheyOverrunATensor) {
  const Tensor y = Place({0, 0, 0});
  EXPECT_THAT([&] { Fill("n")(y); },
              Fails(ErrorKind::kWrongResult, "fill wrote past the end of y"));
  EXPECT_THAT([&] { session().Bench(Fill("n"), {.repeat = 3}, y); },
              Fails(ErrorKind::kWrongResult, "fill wrote past the end of y"));
  const PackedFunc write_to = Kernel(
      "write_to", {.signature = "(inout x: f32[n], index: i64)", .grid = {"1"}, .block = {"1"}});
  EXPECT_THAT([&] { write_to(y, -2); }, Fails(ErrorKind::kWrongResult, "before the start of x"));
  // No later call is blamed.
  EXPECT_THAT(Read(Kernel("vector_sum", {kSum})(y, y)), ElementsAre(2, 2, 2));

  // This reaches the last canary, so it might have gone on into `y`.
  EXPECT_THAT([&] { Fill("n + 3072")(Random({64}, 1)); },
              Fails(ErrorKind::kCrashed, "past the end of y, so far that other tensors may be"));
  EXPECT_THAT([&] { Read(y); }, Fails(ErrorKind::kLost));
}

INSTANTIATE_TEST_SUITE_P(Devices, Kernels, testing::Values(kOpenCl, kCuda, kStandIn),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace farcall
