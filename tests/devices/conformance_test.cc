// What every device must do. A device that is absent is skipped, with the reason.
#include <numeric>

#include "tests/devices/device_test.h"

namespace farcall {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;

class Conformance : public DeviceTest {
 protected:
  PackedFunc AddTo() { return Kernel("add_to", {"(inout x: f32[n], step: f32, n: i32)"}); }
  PackedFunc OnCpu(const char* name, const char* signature) {
    return session().Function(session().Load(TestModule("device_kernels")), name, {signature});
  }
};

TEST_P(Conformance, IsListedAndKeepsWhatItIsGiven) {
  const std::vector<DeviceInfo> all = session().Devices();
  const auto listed = std::ranges::find_if(
      all, [](const DeviceInfo& one) { return internal::Same(one.device, device()); });
  ASSERT_NE(listed, all.end());
  EXPECT_NE(listed->name, "");
  EXPECT_GT(listed->memory_bytes, 0);

  // Both sides of one and of two staging buffers.
  for (const size_t size : {0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, (2 << 20) + 1}) {
    std::vector<float> values(size);
    std::iota(values.begin(), values.end(), 1.0F);
    const Tensor placed = Place(values);
    EXPECT_TRUE(placed.is_on(device()) && placed.has_dtype(kFloat32));
    EXPECT_TRUE(Read(placed) == values) << size;
  }
  const Tensor sevens = session().Full({2}, Floats({7}), device());
  EXPECT_THAT(Read(sevens), ElementsAre(7, 7));
  session().Copy(Floats({1, 2}), sevens);
  EXPECT_THAT(Read(sevens), ElementsAre(1, 2));
  EXPECT_EQ(Read(Random({9}, 3)), Read(session().Random({9}, kFloat32, 3)));
  EXPECT_THAT([&] { Read(session().Empty({int64_t{1} << 42}, kFloat32, device())); },
              Fails(ErrorKind::kOverQuota));
}

TEST_P(Conformance, RunsKernelsOnTensorsThatStayThere) {
  const PackedFunc sum = Kernel("vector_sum", {kSum});
  const Tensor x = Place({1, 2, 3});
  const Tensor thrice = sum(session().Submit(sum, x, x), x);
  EXPECT_EQ(ToString(thrice.device()), ToString(device()));
  EXPECT_THAT(Read(thrice), ElementsAre(3, 6, 9));
  EXPECT_THAT(Read(sum(Place({}), Place({}))), ElementsAre());
  AddTo()(x, 0.5);
  EXPECT_THAT(Read(x), ElementsAre(1.5, 2.5, 3.5));
  EXPECT_THAT(Read(AddTo()(Place({1}), 2)), ElementsAre(3));  // It is moved.

  // Sizes that are no whole number of tiles.
  const auto expected = Read(OnCpu("matmul", kProduct)(session().Random({33, 50}, kFloat32, 1),
                                                       session().Random({50, 17}, kFloat32, 2)));
  EXPECT_THAT(Read(Product()(Random({33, 50}, 1), Random({50, 17}, 2))),
              testing::Pointwise(testing::FloatNear(1e-4), expected));
}

TEST_P(Conformance, GivesNativeModulesItsTensorsAndItsStream) {
  const PackedFunc zeros_like = session().Load(TestModule("streams"))["zeros_like"];
  const Tensor zeros = zeros_like(Random({1000}, 1));
  EXPECT_EQ(ToString(zeros.device()), ToString(device()));
  EXPECT_THAT(Read(zeros), Each(0));
  EXPECT_GT(session().Bench(zeros_like, {.budget = 100ms}, zeros).median_ns, 0);
}

TEST_P(Conformance, TimesAKernelAndChecksIt) {
  const Tensor a = Random({1000}, 1);
  const Tensor b = Random({1000}, 2);
  const BenchOptions checked = {.budget = 100ms, .reference = OnCpu("vector_sum", kSum)};
  const BenchResult result = session().Bench(Kernel("vector_sum", {kSum}), checked, a, b);
  EXPECT_GT(result.median_ns, 0);
  EXPECT_GT(result.checks, 3);
  EXPECT_EQ(result.conditions.accelerator.has_value(), !on_cpu());
  EXPECT_THAT([&] { session().Bench(Kernel("skip_last", {kSum}), checked, a, b); },
              Fails(ErrorKind::kWrongResult, "disagrees with the reference"));

  const Tensor x = Place({1, 2});
  const BenchOptions restored = {
      .repeat = 3, .cold_cache = true, .restore = true, .expect = {Place({2, 3})}};
  EXPECT_EQ(session().Bench(AddTo(), restored, x, 1).samples_ns.size(), 3);
  EXPECT_THAT(Read(x), ElementsAre(1, 2));
  session().Bench(AddTo(), {.number = 2, .repeat = 2, .in_place = true}, x, 1);
  EXPECT_THAT(Read(x), ElementsAre(6, 7));
}

TEST_P(Conformance, RestoresWhatAKernelChanges) {
  const PackedFunc once = Kernel(
      "change_once", {.signature = "(inout x: f32[n], old: f32)", .timeout = 20s, .block = {"1"}});
  EXPECT_THAT(session().Bench(once, {.number = 100, .repeat = 2}, Place({5}), 5).restored,
              ElementsAre("x"));
}

TEST_P(Conformance, RecoversFromAnIllegalAddress) {
  const Tensor before = Place({1});
  const PackedFunc write_to =
      Kernel("write_to", {.signature = "(inout x: f32[n], index: i64)", .block = {"1"}});
  const Future wild = session().Submit(write_to, Place({0}), int64_t{1} << 44);
  const Future next = session().Submit(AddTo(), Place({1}), 1);
  EXPECT_THAT([&] { wild.Result(); }, Fails(ErrorKind::kCrashed, "write_to crashed"));
  EXPECT_THAT(Read(next), ElementsAre(2));
  if (!on_cpu()) {
    EXPECT_THAT([&] { Read(before); }, Fails(ErrorKind::kLost));
  }
}

TEST_P(Conformance, RecoversFromAnEndlessKernel) {
  const PackedFunc await_change = Kernel(
      "await_change", {.signature = "(x: f32[n], old: f32)", .timeout = 500ms, .block = {"1"}});
  EXPECT_THAT([&] { await_change(Place({5}), 5); }, Fails(ErrorKind::kTimedOut));
  EXPECT_THAT(Read(AddTo()(Place({1}), 1)), ElementsAre(2));
}

INSTANTIATE_TEST_SUITE_P(Devices, Conformance,
                         testing::Values(kCpuTarget, kOpenCl, kCuda, kStandIn),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace farcall
