// The fixture of the tests that run on each device.
#ifndef FARCALL_TESTS_DEVICES_DEVICE_TEST_H_
#define FARCALL_TESTS_DEVICES_DEVICE_TEST_H_

#include <cstdlib>

#include "tests/client/test_session.h"

namespace farcall {

inline constexpr const char* kSum = "(a: f32[n], b: f32[n], out c: f32[n], n: i32)";
inline constexpr const char* kProduct =
    "(a: f32[m,k], b: f32[k,n], out c: f32[m,n], m: i32, k: i32, n: i32)";

struct Target {
  const char* name;
  DLDevice device;
  const char* kernels;
  bool stand_in = false;  // Of NVIDIA's driver.
};

inline std::ostream& operator<<(std::ostream& out, const Target& target) {
  return out << target.name;
}

inline constexpr Target kCpuTarget = {"cpu", kCpu, "device_kernels.so"};
inline constexpr Target kOpenCl = {"opencl", {kDLOpenCL, 0}, "device_kernels.cl"};
inline constexpr Target kCuda = {"cuda", {kDLCUDA, 0}, "device_kernels.ptx"};
inline constexpr Target kStandIn = {"cuda_stand_in", {kDLCUDA, 1}, "device_kernels.ptx", true};

class DeviceTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (GetParam().stand_in)
      setenv("FARCALL_RUNTIME_PATH", (OwnFolder() / "fake_driver").c_str(), 1);
    session_.emplace(StartSession());
    unsetenv("FARCALL_RUNTIME_PATH");
    const absl::Status present = Catch([&] { Read(session().Empty({0}, kFloat32, device())); });
    if (KindOf(present) == ErrorKind::kUnsupported) GTEST_SKIP() << present.message();
    if (!std::filesystem::exists(kernels_file()))
      GTEST_SKIP() << "the tests were built without nvcc";
    kernels_ = session().Load(kernels_file());
  }

  Session& session() { return *session_; }
  const Module& kernels() const { return kernels_; }
  static DLDevice device() { return GetParam().device; }
  static bool on_cpu() { return device().device_type == kDLCPU; }
  static std::filesystem::path kernels_file() {
    return OwnFolder() / "modules" / GetParam().kernels;
  }

  PackedFunc Kernel(const std::string& name, FunctionOptions options) {
    if (options.grid.empty()) options.grid = {"n"};
    if (options.block.empty()) options.block = {"64"};
    if (on_cpu()) options.grid = options.block = {};
    return session().Function(kernels_, name, options);
  }
  PackedFunc Product() {
    return Kernel("matmul", {.signature = kProduct, .grid = {"n", "m"}, .block = {"16", "16"}});
  }

  Tensor Place(const std::vector<float>& values) {
    return session().Upload(Floats(values), device());
  }
  Tensor Random(const Shape& shape, uint64_t seed) {
    return session().Random(shape, kFloat32, seed, device());
  }
  std::vector<float> Read(ArgValue remote) { return ValuesOf(session().Download(remote)); }

 private:
  std::optional<Session> session_;
  Module kernels_;
};

}  // namespace farcall

#endif  // FARCALL_TESTS_DEVICES_DEVICE_TEST_H_
