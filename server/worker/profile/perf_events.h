// The profiler's uses of perf_event_open(2), and the reasons why a device may have none.
#ifndef FARCALL_SERVER_WORKER_PROFILE_PERF_EVENTS_H_
#define FARCALL_SERVER_WORKER_PROFILE_PERF_EVENTS_H_

#include <csignal>
#include <cstdint>
#include <string>

#include "common/value/status.h"

namespace farcall::server {

// Fails if Linux is too old for OpenSamplingEvent to be safe.
absl::Status CheckKernelSendsSamples();

// Sends the calling thread a SIGTRAP after each `period_ns` that it has run, unless it is then in
// the kernel. It gives a descriptor, or -1 with errno set. A signal handler may call these.
int OpenSamplingEvent(uint64_t period_ns);
// The new period begins at once.
void SetSamplingPeriod(int event, uint64_t period_ns);
bool IsFromPerfEvent(const siginfo_t& about);

// For people, from the errno of perf_event_open.
std::string WhyNoPerfEvent(int error);
// Empty if the CPU's cycles can be counted.
std::string WhyNoHardwareCounters();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_PERF_EVENTS_H_
