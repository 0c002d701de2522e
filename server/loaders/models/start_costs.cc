#include "server/loaders/models/start_costs.h"

#include <algorithm>
#include <cstdlib>

#include "common/posix/file.h"
#include "farcall/v1/profile.pb.h"
#include "server/devices/cpu.h"

namespace farcall::server::models {
namespace {

// ONNX Runtime plans its memory after the first inference, and takes it in the second.
constexpr int kBatchesToSettle = 3;

// A line of /proc/self/status, such as "VmRSS:  1024 kB". It is 0 if there is none.
uint64_t StatusBytes(std::string_view key) {
  const std::string status = ReadFile("/proc/self/status").value_or("");
  const size_t at = status.find(key);
  return at == std::string::npos ? 0 : std::strtoull(&status[at + key.size()], nullptr, 10) << 10;
}

}  // namespace

uint64_t StartCosts::ResidentBytes() { return StatusBytes("VmRSS:"); }

void StartCosts::Load(absl::FunctionRef<void()> load) {
  const uint64_t begin = NowNs();
  load();
  const absl::MutexLock lock(&mutex_);
  if (!has_run_) load_ns_ = NowNs() - begin;
}

void StartCosts::Run(uint64_t times, absl::FunctionRef<void(uint64_t)> run) {
  if (times == 0 || has_run_.load(std::memory_order_relaxed)) return run(times);
  const uint64_t begin = NowNs();
  run(1);
  if (const uint64_t ns = NowNs() - begin; !has_run_.exchange(true)) {
    const absl::MutexLock lock(&mutex_);
    first_inference_ns_ = ns;
  }
  run(times - 1);
}

void StartCosts::NoteMemory() {
  const absl::MutexLock lock(&mutex_);
  if (!has_run_ || memory_notes_ == kBatchesToSettle) return;
  ++memory_notes_;
  const uint64_t peak = StatusBytes("VmHWM:");
  if (peak != 0) peak_bytes_ = peak - std::min(peak, resident_before_);
}

void StartCosts::Report(v1::ModelProfile& profile) const {
  const absl::MutexLock lock(&mutex_);
  if (load_ns_) profile.set_load_ns(static_cast<double>(*load_ns_));
  if (first_inference_ns_)
    profile.set_first_inference_ns(static_cast<double>(*first_inference_ns_));
  if (peak_bytes_) profile.set_peak_memory_bytes(*peak_bytes_);
}

}  // namespace farcall::server::models
