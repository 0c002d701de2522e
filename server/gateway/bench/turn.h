// One benchmark's hold on the device, and the time that it has had there.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_TURN_H_
#define FARCALL_SERVER_GATEWAY_BENCH_TURN_H_

#include "server/gateway/bench/conditions.h"
#include "server/gateway/peer.h"

namespace farcall::server {

class Turn {
 public:
  // `activity` is that of the whole benchmark.
  Turn(Peer& peer, DLDevice device, Activity activity, bool progress)
      : peer_(peer), device_(device), activity_(activity), progress_(progress) {}
  Turn(const Turn&) = delete;
  ~Turn() { End(); }

  absl::Status Begin();
  void End();
  // For between samples: lets others have the device if it is their turn. True if it did.
  absl::StatusOr<bool> Share();
  absl::Status Pause(Duration length);

  // For one job, with what is left of the timeout.
  Activity ActivityFor(std::string_view name) const;

  // Whether to call Report, which tells the client how far things are.
  bool report_due() const { return progress_ && Clock::now() >= next_report_; }
  void Report(v1::BenchProgress progress);

  // Since Begin, without the time in the queue.
  double spent_ns() const { return static_cast<double>(spent().count()); }
  // Over that same time. It is complete after End.
  const CpuTimes& cpu_times() const { return cpu_times_; }
  // Whether the device was ever taken away in the middle of a sample.
  bool overran() const { return overran_; }

 private:
  Duration spent() const { return began_ ? earlier_ + (Clock::now() - *began_) : earlier_; }

  Peer& peer_;
  const DLDevice device_;
  const Activity activity_;
  const bool progress_;
  std::optional<Clock::time_point> began_;
  Duration earlier_{0};
  std::optional<CpuTimes> cpu_times_at_begin_;
  CpuTimes cpu_times_;
  bool overran_ = false;
  Clock::time_point next_report_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_TURN_H_
