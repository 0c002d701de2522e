// What one session tells the log and the metrics: who ran which module, and how it ended.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SESSION_LOG_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SESSION_LOG_H_

#include <array>
#include <cstdint>

#include "server/gateway/base/caller.h"
#include "server/gateway/base/log.h"
#include "server/gateway/base/metrics.h"
#include "server/gateway/state/worker_object.h"

namespace farcall::server {

// A call is only counted: it writes no line. Session::Serve owns it, and calls it on the session's
// thread.
class SessionLog {
 public:
  // The arguments must outlive it.
  SessionLog(const Caller& caller, Metrics& metrics);

  const Caller& caller() const { return caller_; }

  void OnTurnedAway(const absl::Status& why);
  void OnBegin();
  void OnEnd(const absl::Status& ending);

  // Comes before any of the module's code runs.
  void OnLoad(const ModuleSource& module);
  void OnLoadFailed(const ModuleSource& module, const absl::Status& failure);
  // `module` is null if what the worker was running belongs to none, as a closure does.
  void OnWorkerLost(const ModuleSource* module, const absl::Status& failure);
  void OnBenchmark(const absl::Status& outcome);

  // A call's time counts from BeforeCalls, or from the call before it.
  void BeforeCalls() {
    if (measured_) call_began_ = Clock::now();
  }
  void OnCall(const absl::Status& outcome) {
    ++calls_[OutcomeOf(outcome)];
    if (measured_) Measure(outcome);
  }

 private:
  void Measure(const absl::Status& outcome);
  void Write(Level level, std::string_view event, LogFields fields) const;

  const Caller& caller_;
  Metrics& metrics_;
  const bool measured_;
  const uint64_t number_;
  const Clock::time_point began_ = Clock::now();
  Clock::time_point call_began_;
  std::array<uint64_t, kOutcomes> calls_ = {};
  std::array<uint64_t, kOutcomes> benchmarks_ = {};
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SESSION_LOG_H_
