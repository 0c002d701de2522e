#include "server/worker/stopwatch.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "common/value/elements.h"
#include "server/ipc/glance.h"

namespace farcall::server {
namespace {

constexpr size_t kCacheLine = 64;
// Twice the last cache, within these. The floor is for CPUs that do not give their caches' sizes.
constexpr int64_t kLeastBallast = 16 << 20;
constexpr int64_t kMostBallast = 128 << 20;

uint64_t NowNs() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

cpu_set_t Affinity() {
  cpu_set_t cpus = {};
  sched_getaffinity(0, sizeof(cpus), &cpus);
  return cpus;
}

void SetAffinityOfAllThreads(const cpu_set_t& cpus) {
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    sched_setaffinity(std::stoi(task.path().filename()), sizeof(cpus), &cpus);
  }
}

// Moves to `cpu` without staying pinned there, so that threads started later can spread out.
void MoveTo(uint32_t cpu) {
  if (std::cmp_equal(sched_getcpu(), cpu)) return;
  const cpu_set_t allowed = Affinity();
  cpu_set_t one = {};
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof(one), &one);
  sched_setaffinity(0, sizeof(allowed), &allowed);
}

// The folder has a link for each thread, and two of its own.
bool HasOtherThreads() {
  struct stat folder = {};
  return stat("/proc/self/task", &folder) != 0 || folder.st_nlink != 3;
}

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

}  // namespace

absl::StatusOr<RetValue> Stopwatch::Bind(std::shared_ptr<const Callable> callable,
                                         Arguments arguments, const ipc::Bind& bind) {
  const auto made = Ref<Stopwatch>::Make(std::move(callable), std::move(arguments));
  FARCALL_ASSIGN_OR_RETURN(made->invocation_, made->callable_->Bind(made->arguments_.packed()));
  made->operands_ = made->invocation_->Operands();
  std::vector<RetValue> operands;
  for (const auto& [name, role, tensor] : made->operands_) {
    operands.emplace_back(List::Of({name, static_cast<int>(role), tensor}));
    if (bind.restore() && (role == Operand::Role::kInOut || role == Operand::Role::kUnknown)) {
      made->restored_.emplace_back(tensor, std::string(BytesOf(tensor).data(), tensor.byte_size()));
    }
  }
  if (bind.counters()) made->meters_.OpenCounters();
  FARCALL_RETURN_IF_ERROR(made->Pin(bind));
  const RuntimeInUse runtime = made->invocation_->Runtime();
  return RetValue(List::Of({made, List::Of(std::move(operands)), made->invocation_->Dimensions(),
                            runtime.name, runtime.threads}));
}

Stopwatch::~Stopwatch() {
  if (unpinned_) SetAffinityOfAllThreads(*unpinned_);
}

absl::Status Stopwatch::Pin(const ipc::Bind& bind) {
  if (bind.cpus().empty()) return absl::OkStatus();
  // Read only once, because the other side of a comparison may have pinned this worker already.
  static const cpu_set_t allowed = Affinity();
  cpu_set_t wanted = {};
  for (const uint32_t cpu : bind.cpus()) {
    if (!CPU_ISSET(cpu, &allowed)) {
      return BadArgument("cannot pin to CPU ", cpu, ": it is not among the ", CPU_COUNT(&allowed),
                         " that the server may use");
    }
    CPU_SET(cpu, &wanted);
  }
  unpinned_ = allowed;
  SetAffinityOfAllThreads(wanted);
  return absl::OkStatus();
}

absl::StatusOr<RetValue> Stopwatch::Run(const ipc::Batch& batch, ipc::Lap& lap) {
  // One of its other threads may be on that CPU, and would then wait for this one.
  if (batch.has_cpu() && !HasOtherThreads()) MoveTo(batch.cpu());
  // The gateway has set the tensors for an inspected call, and they must stay as they are.
  const bool restoring = !restored_.empty() && !batch.inspect();
  const uint64_t begin = NowNs();
  if (restoring) Restore();
  if (batch.cold_cache()) EmptyCaches();
  meters_.Start();
  absl::Status status = Time(restoring ? 1 : batch.times(), lap);
  for (uint64_t done = 1; restoring && status.ok() && done < batch.times(); ++done) {
    Restore();
    status = Time(1, lap);
  }
  if (restoring || batch.cold_cache()) lap.set_untimed_ns(NowNs() - begin - lap.timed_ns());
  FARCALL_RETURN_IF_ERROR(status);
  absl::StatusOr<RetValue> result = batch.inspect() ? Inspect(lap) : RetValue();
  meters_.Stop(lap);
  // They would include the copying.
  if (restoring) lap.clear_counters();
  lap.set_cpu(std::max(sched_getcpu(), 0));
  return result;
}

absl::StatusOr<RetValue> Stopwatch::Inspect(ipc::Lap& lap) {
  uint64_t glance = 0;
  for (const Operand& operand : operands_) glance = ipc::Glance(operand.tensor, glance);
  FARCALL_ASSIGN_OR_RETURN(RetValue result, invocation_->TakeResult());
  lap.set_glance(ipc::GlanceAtResult(result, glance));
  lap.set_other_threads(HasOtherThreads());
  return result;
}

absl::Status Stopwatch::Time(uint64_t times, ipc::Lap& lap) {
  const uint64_t begin = NowNs();
  absl::Status status = invocation_->Run(times);
  lap.set_timed_ns(lap.timed_ns() + (NowNs() - begin));
  return status;
}

void Stopwatch::Restore() {
  for (const auto& [tensor, bytes] : restored_) std::ranges::copy(bytes, BytesOf(tensor).begin());
}

// The ballast pushes out what the function keeps for itself. It is only read, so that no dirty
// lines are left to write back during the sample.
void Stopwatch::EmptyCaches() {
  if (ballast_.empty()) {
    const int64_t size = 2 * sysconf(_SC_LEVEL3_CACHE_SIZE);
    ballast_.assign(std::clamp(size, kLeastBallast, kMostBallast), 1);
  }
  const volatile char* ballast = ballast_.data();
  for (size_t at = 0; at < ballast_.size(); at += kCacheLine) static_cast<void>(ballast[at]);
  for (const Operand& operand : operands_) Evict(BytesOf(operand.tensor));
}

}  // namespace farcall::server
