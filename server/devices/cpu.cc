#include "server/devices/cpu.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>

#include "common/value/elements.h"
#include "server/devices/cpu_name.h"

namespace farcall::server {
namespace {

constexpr size_t kCacheLine = 64;
// Twice the last cache, within these. The floor is for CPUs that do not give their caches' sizes.
constexpr int64_t kLeastBallast = 16 << 20;
constexpr int64_t kMostBallast = 128 << 20;

// Out of every CPU's caches, where the architecture lets a process ask for that.
void Evict([[maybe_unused]] std::span<char> bytes) {
#if defined(__x86_64__)
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) __builtin_ia32_clflush(&bytes[at]);
  __builtin_ia32_mfence();
#elif defined(__aarch64__)
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) {
    asm volatile("dc civac, %0" : : "r"(&bytes[at]) : "memory");
  }
  asm volatile("dsb ish" : : : "memory");
#endif
}

class CpuDevice final : public Device {
 public:
  DeviceFacts Describe() const override {
    cpu_set_t allowed = {};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    return {CpuName(), static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
            static_cast<uint32_t>(CPU_COUNT(&allowed))};
  }

  absl::StatusOr<Tensor> Allocate(const Shape& shape, DLDataType dtype) override {
    return Catch([&] { return Tensor::Empty(shape, dtype); });
  }

  absl::Status Fill(const Tensor& tensor, char byte) override {
    std::ranges::fill(BytesOf(tensor), byte);
    return absl::OkStatus();
  }

  absl::Status Copy(const Tensor& from, const Tensor& to) override {
    std::ranges::copy(BytesOf(from), BytesOf(to).begin());
    return absl::OkStatus();
  }

  absl::Status Synchronize() override { return absl::OkStatus(); }

  absl::StatusOr<Elapsed> Time(absl::FunctionRef<absl::Status()> work) override {
    const uint64_t begin = NowNs();
    const absl::Status status = work();
    const uint64_t end = NowNs();
    FARCALL_RETURN_IF_ERROR(status);
    return Elapsed{end - begin};
  }

  // The ballast pushes out what the function keeps for itself. It is only read, so that no dirty
  // lines are left to write back during the sample.
  absl::Status FlushCache(std::span<const Tensor> tensors) override {
    if (ballast_.empty()) {
      const int64_t size = 2 * sysconf(_SC_LEVEL3_CACHE_SIZE);
      ballast_.assign(std::clamp(size, kLeastBallast, kMostBallast), 1);
    }
    const volatile char* ballast = ballast_.data();
    for (size_t at = 0; at < ballast_.size(); at += kCacheLine) static_cast<void>(ballast[at]);
    for (const Tensor& tensor : tensors) Evict(BytesOf(tensor));
    return absl::OkStatus();
  }

 private:
  std::vector<char> ballast_;
};

}  // namespace

Device& Cpu() {
  static auto* const cpu = new CpuDevice;
  return *cpu;
}

uint64_t NowNs() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

}  // namespace farcall::server
