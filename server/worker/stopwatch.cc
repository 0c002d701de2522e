#include "server/worker/stopwatch.h"

#include <alloca.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

#include "absl/strings/escaping.h"
#include "common/value/elements.h"
#include "common/wire/codec.h"
#include "server/devices/registry.h"
#include "server/ipc/sparse_digest.h"
#include "server/worker/device_guards.h"

namespace farcall::server {
namespace {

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

// What the CPU's clock reads for a span with nothing in it.
uint64_t EmptySpanNs() {
  std::array<uint64_t, 15> spans = {};
  for (uint64_t& ns : spans) ns = Cpu().Time([] { return absl::OkStatus(); })->timed_ns;
  std::ranges::sort(spans);
  return spans[spans.size() / 2];
}

// Calls `step` with the stack moved down to `offset` within a page.
[[gnu::noinline]] absl::Status WithStackAt(uint32_t offset,
                                           absl::FunctionRef<absl::Status()> step) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  auto* const room = static_cast<volatile char*>(alloca((here - offset) % getpagesize() + 1));
  absl::Status status = step();
  *room = 0;  // So that the compiler keeps it.
  return status;
}

void WriteSensors(const Sensors& read, v1::Conditions& out) {
  if (read.frequency_hz) out.set_accelerator_frequency_hz(*read.frequency_hz);
  if (read.memory_frequency_hz) out.set_accelerator_memory_frequency_hz(*read.memory_frequency_hz);
  if (read.temperature_c) out.set_accelerator_temperature_c(*read.temperature_c);
  if (read.throttling) out.set_accelerator_throttling(*read.throttling);
}

}  // namespace

absl::StatusOr<RetValue> Stopwatch::Bind(std::shared_ptr<const Callable> callable,
                                         Arguments arguments, const ipc::Bind& bind) {
  const auto made = Ref<Stopwatch>::Make(std::move(callable), std::move(arguments));
  if (bind.has_device()) {
    FARCALL_ASSIGN_OR_RETURN(const DLDevice named, wire::Decode(bind.device()));
    FARCALL_ASSIGN_OR_RETURN(made->device_, FindDevice(named));
  }
  FARCALL_ASSIGN_OR_RETURN(made->invocation_,
                           made->callable_->BindForTiming(made->arguments_.packed()));
  made->operands_ = made->invocation_->Operands();
  std::vector<RetValue> operands;
  for (const auto& [name, role, tensor] : made->operands_) {
    operands.emplace_back(List::Of({name, static_cast<int>(role), tensor}));
    FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
    if (!made->on_accelerator()) made->device_ = device;
  }
  made->restore_in_place_ = bind.restore_in_place();
  made->stack_offset_ = bind.stack_offset();
  if (made->on_accelerator()) made->accelerator_ = absl::CEscape(made->device_->Describe().name);
  if (bind.counters() && !made->on_accelerator()) made->meters_.OpenCounters();
  FARCALL_RETURN_IF_ERROR(made->Pin(bind));
  const RuntimeInUse runtime = made->invocation_->Runtime();
  return RetValue(List::Of({made, List::Of(std::move(operands)), made->invocation_->Dimensions(),
                            runtime.name, runtime.threads, runtime.is_slow_to_start}));
}

Stopwatch::~Stopwatch() {
  if (unpinned_) SetAffinityOfAllThreads(*unpinned_);
}

absl::Status Stopwatch::Pin(const ipc::Bind& bind) {
  if (bind.cpus().empty()) return absl::OkStatus();
  cpu_override_.emplace();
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
  if (batch.has_start_profile()) FARCALL_RETURN_IF_ERROR(StartProfile(batch.start_profile()));
  const uint64_t begin = NowNs();
  absl::StatusOr<RetValue> result = RunOnce(batch, lap);
  if (restorer_ == nullptr) return result;
  if (batch.inspect()) {
    restorer_->Invalidate();
    return result;
  }
  while (result.ok() && !restorer_->ConfirmBatch()) {
    ipc::Batch again = batch;
    again.clear_refills();
    lap.Clear();
    quickest_refill_ns_ = UINT64_MAX;
    result = RunOnce(again, lap);
  }
  lap.set_untimed_ns(std::max(NowNs() - begin, lap.timed_ns()) - lap.timed_ns());
  return result;
}

absl::StatusOr<RetValue> Stopwatch::RunOnce(const ipc::Batch& batch, ipc::Lap& lap) {
  FARCALL_RETURN_IF_ERROR(invocation_->BeforeBatch(batch.inspect()));
  // One of its other threads may be on that CPU, and would then wait for this one.
  if (batch.has_cpu() && !HasOtherThreads()) MoveTo(batch.cpu());
  const uint64_t begin = NowNs();
  if (batch.has_refills()) FARCALL_RETURN_IF_ERROR(StartRestoring(batch.refills()));
  // The gateway has set the tensors for an inspected call, and they must stay as they are.
  const bool restoring = restorer_ != nullptr && !batch.inspect();
  if (restoring) FARCALL_RETURN_IF_ERROR(Refill(std::min(batch.times(), restorer_->capacity())));
  if (batch.cold_cache()) FARCALL_RETURN_IF_ERROR(EmptyCaches());
  refill_delay_ns_ = 0;
  meters_.Start();
  const auto calls = [&] {
    return restoring ? TimeWithRefills(batch.times(), lap)
                     : Time([&] { return invocation_->Run(batch.times()); }, lap);
  };
  FARCALL_RETURN_IF_ERROR(WithStackAt(
      stack_offset_, [&] { return profiler_ == nullptr ? calls() : profiler_->RunBatch(calls); }));
  if (batch.cold_cache()) {
    lap.set_untimed_ns(std::max(NowNs() - begin, lap.timed_ns()) - lap.timed_ns());
  }
  absl::StatusOr<RetValue> result = batch.inspect() ? Inspect(lap) : RetValue();
  meters_.Stop(lap);
  // Noise that fell on a refill is not in the time.
  lap.set_noise_ns(lap.noise_ns() - std::min(lap.noise_ns(), refill_delay_ns_));
  if (profiler_ != nullptr) profiler_->AddCounts(lap.counters(), batch.times());
  // Outside a profile, they would include the copying.
  if (restoring) lap.clear_counters();
  if (on_accelerator()) DescribeAccelerator(lap);
  lap.set_cpu(std::max(sched_getcpu(), 0));
  return result;
}

absl::Status Stopwatch::StartProfile(const v1::ProfileRequest& request) {
  explaining_ns_ = request.duration_ns() / 3;
  if (on_accelerator()) return absl::OkStatus();
  FARCALL_ASSIGN_OR_RETURN(profiler_, Profiler::Start(request.sampler()));
  meters_.OpenCounters();
  return absl::OkStatus();
}

absl::StatusOr<RetValue> Stopwatch::EndProfile() {
  v1::Profile profile;
  if (profiler_ != nullptr) profile = std::exchange(profiler_, nullptr)->Finish();
  FARCALL_RETURN_IF_ERROR(invocation_->BeforeBatch(/*checked=*/false));
  FARCALL_RETURN_IF_ERROR(invocation_->Explain(explaining_ns_, profile));
  if (restorer_ != nullptr) restorer_->Invalidate();
  return RetValue(profile.SerializeAsString());
}

absl::StatusOr<RetValue> Stopwatch::Inspect(ipc::Lap& lap) {
  FARCALL_RETURN_IF_ERROR(invocation_->Deliver());
  uint64_t digest = 0;
  for (const Operand& operand : operands_) digest = ipc::SparseDigest(operand.tensor, digest);
  FARCALL_ASSIGN_OR_RETURN(RetValue result, invocation_->TakeResult());
  lap.set_digest(ipc::SparseDigestOfResult(result, digest));
  lap.set_other_threads(HasOtherThreads());
  return result;
}

absl::Status Stopwatch::Time(absl::FunctionRef<absl::Status()> calls, ipc::Lap& lap) {
  const auto sampled = [&] { return profiler_->Sample(calls); };
  FARCALL_ASSIGN_OR_RETURN(const Elapsed elapsed,
                           profiler_ == nullptr ? device_->Time(calls) : device_->Time(sampled));
  lap.set_timed_ns(lap.timed_ns() + elapsed.timed_ns);
  lap.set_untimed_ns(elapsed.between_ns);
  lap.set_stray_ns(std::max(lap.stray_ns(), elapsed.stray_ns));
  return absl::OkStatus();
}

absl::Status Stopwatch::CheckGuards(std::string_view function, ipc::Lap& lap) const {
  const uint64_t begin = NowNs();
  ForgetNewTensors();
  FARCALL_RETURN_IF_ERROR(CheckDeviceGuards(function, operands_));
  lap.set_untimed_ns(lap.untimed_ns() + (NowNs() - begin));
  return absl::OkStatus();
}

void Stopwatch::DescribeAccelerator(ipc::Lap& lap) const {
  const uint64_t begin = NowNs();
  lap.mutable_conditions()->set_accelerator(accelerator_);
  WriteSensors(device_->ReadSensors(), *lap.mutable_conditions());
  lap.set_untimed_ns(lap.untimed_ns() + (NowNs() - begin));
  // The accelerator does not wait with this thread.
  lap.clear_wait_ns();
  lap.clear_noise_ns();
}

absl::Status Stopwatch::StartRestoring(const ipc::Refills& refills) {
  FARCALL_ASSIGN_OR_RETURN(
      restorer_, Restorer::Create({*callable_, arguments_.packed(), *invocation_}, operands_,
                                  refills, !restore_in_place_));
  quickest_refill_ns_ = UINT64_MAX;
  return absl::OkStatus();
}

absl::Status Stopwatch::Refill(uint64_t calls) {
  const uint64_t begin = NowNs();
  FARCALL_RETURN_IF_ERROR(restorer_->Refill(calls));
  const uint64_t took_ns = NowNs() - begin;
  if (calls == restorer_->capacity()) quickest_refill_ns_ = std::min(quickest_refill_ns_, took_ns);
  refill_delay_ns_ += took_ns - std::min(took_ns, quickest_refill_ns_);
  return absl::OkStatus();
}

// The first refill has been made already.
absl::Status Stopwatch::TimeWithRefills(uint64_t times, ipc::Lap& lap) {
  uint64_t refills = 0;
  for (uint64_t done = 0; done < times;) {
    const uint64_t calls = std::min(times - done, restorer_->capacity());
    if (done != 0) {
      FARCALL_RETURN_IF_ERROR(Refill(calls));
      ++refills;
    }
    if (profiler_ != nullptr) meters_.SetCounting(true);
    FARCALL_RETURN_IF_ERROR(Time([&] { return restorer_->Run(calls); }, lap));
    if (profiler_ != nullptr) meters_.SetCounting(false);
    done += calls;
  }
  // Every batch holds one reading of the clock. Each refill has added another.
  if (refills != 0 && !on_accelerator()) {
    lap.set_timed_ns(lap.timed_ns() - std::min(lap.timed_ns(), refills * EmptySpanNs()));
  }
  return restorer_->CheckCanaries();
}

absl::Status Stopwatch::EmptyCaches() const {
  std::vector<Tensor> tensors;
  tensors.reserve(operands_.size());
  for (const Operand& operand : operands_) tensors.push_back(operand.tensor);
  return device_->FlushCache(tensors);
}

}  // namespace farcall::server
