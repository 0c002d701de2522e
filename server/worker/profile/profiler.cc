#include "server/worker/profile/profiler.h"

#include <sys/resource.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/posix/file.h"
#include "server/worker/profile/perf_events.h"
#include "server/worker/profile/profile_writer.h"

namespace farcall::server {
namespace {

rusage UsageOf(int whom) {
  rusage usage = {};
  getrusage(whom, &usage);
  return usage;
}

uint64_t NsBetween(const timeval& before, const timeval& after) {
  return (after.tv_sec - before.tv_sec) * int64_t{1'000'000'000} +
         (after.tv_usec - before.tv_usec) * int64_t{1000};
}

// Those of the CPU that this thread is on. Many boards' kernels list none.
void WriteCacheSizes(v1::CodeProfile& out) {
  for (int index = 0;; ++index) {
    const auto read = [&](const char* name) {
      const int cpu = std::max(sched_getcpu(), 0);
      return ReadFile(Cat("/sys/devices/system/cpu/cpu", cpu, "/cache/index", index, "/", name))
          .value_or("");
    };
    uint64_t kibibytes = 0;
    if (!absl::SimpleAtoi(absl::StripSuffix(read("size"), "K\n"), &kibibytes)) return;
    if (!read("type").starts_with("Instruction")) out.add_cache_bytes(kibibytes << 10);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Profiler>> Profiler::Start(v1::ProfileRequest::Sampler wanted) {
  std::unique_ptr<Profiler> made(new Profiler);
  auto source = wanted == v1::ProfileRequest::TIMER ? wanted : v1::ProfileRequest::PERF_EVENT;
  auto sampler = StackSampler::Start(source, made->code_, made->log_);
  if (!sampler.ok() && wanted == v1::ProfileRequest::ANY) {
    made->profile_.add_notes(Cat("a timer took the samples, because ", sampler.status().message()));
    source = v1::ProfileRequest::TIMER;
    sampler = StackSampler::Start(source, made->code_, made->log_);
  }
  FARCALL_ASSIGN_OR_RETURN(made->sampler_, std::move(sampler));
  made->profile_.mutable_code()->set_sampler(source);
  return made;
}

absl::Status Profiler::RunBatch(absl::FunctionRef<absl::Status()> batch) {
  log_.TouchAhead();
  const rusage before = UsageOf(RUSAGE_SELF);
  const auto sleeps = UsageOf(RUSAGE_THREAD).ru_nvcsw;
  sampler_->BeginBatch();
  absl::Status status = batch();
  sampler_->EndBatch(UsageOf(RUSAGE_THREAD).ru_nvcsw != sleeps);
  const rusage after = UsageOf(RUSAGE_SELF);
  v1::CodeProfile& code = *profile_.mutable_code();
  code.set_user_ns(code.user_ns() + NsBetween(before.ru_utime, after.ru_utime));
  code.set_system_ns(code.system_ns() + NsBetween(before.ru_stime, after.ru_stime));
  auto& counters = *code.mutable_counters();
  counters["page_faults"] +=
      after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt;
  counters["sleeps"] += after.ru_nvcsw - before.ru_nvcsw;
  return status;
}

absl::Status Profiler::Sample(absl::FunctionRef<absl::Status()> calls) {
  sampler_->BeginCalls(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)));
  absl::Status status = calls();
  sampler_->EndCalls();
  return status;
}

void Profiler::AddCounts(const google::protobuf::Map<std::string, uint64_t>& counts,
                         uint64_t calls) {
  calls_ += static_cast<double>(calls);
  if (!counts.empty()) counted_calls_ += static_cast<double>(calls);
  for (const auto& [name, count] : counts) counts_[name] += static_cast<double>(count);
}

v1::Profile Profiler::Finish() {
  const uint64_t late_cpu_ns = sampler_->late_cpu_ns();
  const uint64_t deaf_cpu_ns = sampler_->DeafCpuNs();
  sampler_.reset();
  v1::CodeProfile& code = *profile_.mutable_code();
  WriteStacks(log_, code_, late_cpu_ns, code);
  if (deaf_cpu_ns != 0) {
    code.add_stacks()->set_cpu_ns(deaf_cpu_ns);
    profile_.add_notes("some threads block signals, so their time has no samples");
  }
  if (log_.is_full()) profile_.add_notes("the later samples did not fit, and were dropped");
  for (const auto& [name, count] : counts_) {
    (*code.mutable_counters())[name] = static_cast<uint64_t>(count * calls_ / counted_calls_);
  }
  code.set_period_ns(StackSampler::kPeriodNs);
  code.set_why_no_counters(WhyNoHardwareCounters());
  WriteCacheSizes(code);
  return std::move(profile_);
}

}  // namespace farcall::server
