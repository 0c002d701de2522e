// One benchmark's exclusive use of a device, and the account of the time that it has had there.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_DEVICE_LEASE_H_
#define FARCALL_SERVER_GATEWAY_BENCH_DEVICE_LEASE_H_

#include "server/gateway/bench/conditions.h"
#include "server/gateway/executor/operation_context.h"
#include "server/gateway/executor/session_hooks.h"

namespace farcall::server {

// While the lease is held, other sessions' work on the device is stopped. A long benchmark gives
// the device up between samples and queues for it again. Time in the queue counts toward neither
// its budget nor its timeout.
//
// One benchmark owns it, and only that session's thread may call it.
class DeviceLease {
 public:
  // `context` is that of the whole benchmark. `hooks` must outlive the lease.
  DeviceLease(ScheduledHooks& hooks, DLDevice device, OperationContext context, bool progress)
      : hooks_(hooks), device_(device), context_(context), progress_(progress) {}
  DeviceLease(const DeviceLease&) = delete;
  ~DeviceLease() { End(); }

  // Waits for the device. It fails if the operation is cancelled or the client has gone.
  absl::Status Begin();
  // Gives the device up. It does nothing if the lease is not held.
  void End();
  // Call it between samples. If it is the turn of another session, it gives the device up, waits to
  // get it back and returns true. It fails once the timeout has passed.
  absl::StatusOr<bool> Share();
  // Sleeps, and keeps the device meanwhile.
  absl::Status Pause(Duration length);

  // The context of one job for the worker, with what is left of the benchmark's timeout.
  OperationContext ContextFor(std::string_view name) const;

  // Whether to call Report, which tells the client how far things are.
  bool report_due() const { return progress_ && Clock::now() >= next_report_; }
  void Report(v1::BenchProgress progress);

  // The time for which the lease has been held.
  double spent_ns() const { return static_cast<double>(spent().count()); }
  // What the machine's CPUs did in that time. It is complete after End.
  const CpuTimes& cpu_times() const { return cpu_times_; }
  // Whether the device was ever taken away in the middle of a sample.
  bool overran() const { return overran_; }

 private:
  // Tells the client once that another server has the device, and in the end gives up.
  absl::Status ReviewWait(Duration waited);
  Duration spent() const { return began_ ? earlier_ + (Clock::now() - *began_) : earlier_; }

  ScheduledHooks& hooks_;
  const DLDevice device_;
  const OperationContext context_;
  const bool progress_;
  std::optional<Clock::time_point> began_;
  Duration earlier_{0};
  std::optional<CpuTimes> cpu_times_at_begin_;
  CpuTimes cpu_times_;
  bool overran_ = false;
  bool has_named_other_ = false;
  Clock::time_point next_report_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_DEVICE_LEASE_H_
