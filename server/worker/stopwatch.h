// The worker's part in a benchmark: a call that is bound once, and then run in timed batches. The
// gateway makes every decision, and every check.
#ifndef FARCALL_SERVER_WORKER_STOPWATCH_H_
#define FARCALL_SERVER_WORKER_STOPWATCH_H_

#include <sched.h>

#include <memory>
#include <optional>
#include <vector>

#include "server/call/module_context.h"
#include "server/devices/cpu.h"
#include "server/ipc/worker.pb.h"
#include "server/worker/meters.h"
#include "server/worker/object_table.h"
#include "server/worker/profile/profiler.h"
#include "server/worker/restorer.h"

namespace farcall::server {

// The gateway holds it by handle, like any other object. Only the worker's main thread may call it.
class Stopwatch {
 public:
  static constexpr const char* kTypeKey = "farcall.Stopwatch";

  // Makes a stopwatch, and gives the answer that worker.proto describes for Bind.
  static absl::StatusOr<RetValue> Bind(std::shared_ptr<const Callable> callable,
                                       Arguments arguments, const ipc::Bind& bind);

  Stopwatch(std::shared_ptr<const Callable> callable, Arguments arguments)
      : callable_(std::move(callable)), arguments_(std::move(arguments)) {}
  // Undoes the pinning.
  ~Stopwatch();

  // Runs one batch, and writes its times to `lap`. Gives the call's result if the batch is
  // inspected, and else null.
  absl::StatusOr<RetValue> Run(const ipc::Batch& batch, ipc::Lap& lap);
  // Ends the sampling that a batch has started, and gives a serialised v1::Profile.
  absl::StatusOr<RetValue> EndProfile();
  // Fails if the batch wrote outside a tensor on an accelerator. The check's time goes to `lap`.
  absl::Status CheckGuards(std::string_view function, ipc::Lap& lap) const;
  // Runs the tear-down. No batch may follow.
  absl::Status Finish() { return invocation_->Finish(); }

 private:
  absl::StatusOr<RetValue> RunOnce(const ipc::Batch& batch, ipc::Lap& lap);
  absl::StatusOr<RetValue> Inspect(ipc::Lap& lap);
  absl::Status StartProfile(const v1::ProfileRequest& request);
  absl::Status Pin(const ipc::Bind& bind);
  absl::Status StartRestoring(const ipc::Refills& refills);
  absl::Status EmptyCaches() const;
  void DescribeAccelerator(ipc::Lap& lap) const;
  bool on_accelerator() const { return device_ != &Cpu(); }
  absl::Status Time(absl::FunctionRef<absl::Status()> calls, ipc::Lap& lap);
  absl::Status Refill(uint64_t calls);
  absl::Status TimeWithRefills(uint64_t times, ipc::Lap& lap);

  const std::shared_ptr<const Callable> callable_;
  Arguments arguments_;
  std::unique_ptr<Invocation> invocation_;  // It borrows the two above.
  std::vector<Operand> operands_;
  // Its clock times the calls. It is the device that the gateway named, or else the first
  // accelerator that has one of the tensors.
  Device* device_ = &Cpu();
  std::string accelerator_;
  bool restore_in_place_ = false;
  uint32_t stack_offset_ = 0;
  std::unique_ptr<Restorer> restorer_;  // Null unless the gateway has named tensors to refill.
  uint64_t quickest_refill_ns_ = UINT64_MAX;
  uint64_t refill_delay_ns_ = 0;  // How much longer than that this batch's refills took, in all.
  std::optional<ModuleContext::CpuOverride> cpu_override_;
  std::optional<cpu_set_t> unpinned_;
  Meters meters_;
  std::unique_ptr<Profiler> profiler_;  // Null unless calls on the CPU are being sampled.
  uint64_t explaining_ns_ = 0;          // The budget of Invocation::Explain.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_STOPWATCH_H_
