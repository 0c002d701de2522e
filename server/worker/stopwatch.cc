#include "server/worker/stopwatch.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "absl/strings/escaping.h"
#include "common/value/elements.h"
#include "common/wire/codec.h"
#include "server/devices/registry.h"
#include "server/ipc/glance.h"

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
  FARCALL_ASSIGN_OR_RETURN(made->invocation_, made->callable_->Bind(made->arguments_.packed()));
  made->operands_ = made->invocation_->Operands();
  std::vector<RetValue> operands;
  for (const auto& [name, role, tensor] : made->operands_) {
    operands.emplace_back(List::Of({name, static_cast<int>(role), tensor}));
    FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
    if (!made->on_accelerator()) made->device_ = device;
    if (bind.restore() && (role == Operand::Role::kInOut || role == Operand::Role::kUnknown)) {
      FARCALL_ASSIGN_OR_RETURN(Tensor first, device->Allocate(tensor.shape(), tensor.dtype()));
      FARCALL_RETURN_IF_ERROR(device->Copy(tensor, first));
      made->restored_.push_back({device, tensor, std::move(first)});
    }
  }
  if (made->on_accelerator()) made->accelerator_ = absl::CEscape(made->device_->Describe().name);
  if (bind.counters() && !made->on_accelerator()) made->meters_.OpenCounters();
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
  if (restoring) FARCALL_RETURN_IF_ERROR(Restore());
  if (batch.cold_cache()) FARCALL_RETURN_IF_ERROR(EmptyCaches());
  meters_.Start();
  absl::Status status = Time(restoring ? 1 : batch.times(), lap);
  for (uint64_t done = 1; restoring && status.ok() && done < batch.times(); ++done) {
    status = Restore();
    if (status.ok()) status = Time(1, lap);
  }
  if (restoring || batch.cold_cache())
    lap.set_untimed_ns(std::max(NowNs() - begin, lap.timed_ns()) - lap.timed_ns());
  FARCALL_RETURN_IF_ERROR(status);
  absl::StatusOr<RetValue> result = batch.inspect() ? Inspect(lap) : RetValue();
  meters_.Stop(lap);
  // They would include the copying.
  if (restoring) lap.clear_counters();
  if (on_accelerator()) DescribeAccelerator(lap);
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
  FARCALL_ASSIGN_OR_RETURN(const Elapsed elapsed,
                           device_->Time([&] { return invocation_->Run(times); }));
  lap.set_timed_ns(lap.timed_ns() + elapsed.timed_ns);
  lap.set_untimed_ns(elapsed.between_ns);
  lap.set_stray_ns(std::max(lap.stray_ns(), elapsed.stray_ns));
  return absl::OkStatus();
}

void Stopwatch::DescribeAccelerator(ipc::Lap& lap) const {
  const uint64_t begin = NowNs();
  lap.mutable_conditions()->set_accelerator(accelerator_);
  WriteSensors(device_->ReadSensors(), *lap.mutable_conditions());
  lap.set_untimed_ns(lap.untimed_ns() + (NowNs() - begin));
  lap.clear_wait_ns();  // The accelerator does not wait with this thread.
}

absl::Status Stopwatch::Restore() const {
  for (const auto& [device, tensor, first] : restored_) {
    FARCALL_RETURN_IF_ERROR(device->Copy(first, tensor));
  }
  return absl::OkStatus();
}

absl::Status Stopwatch::EmptyCaches() const {
  std::vector<Tensor> tensors;
  tensors.reserve(operands_.size());
  for (const Operand& operand : operands_) tensors.push_back(operand.tensor);
  return device_->FlushCache(tensors);
}

}  // namespace farcall::server
