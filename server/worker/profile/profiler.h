// The worker's part in a profile of code on the CPU. docs/profiling.md has the method.
//
//   StackSampler    interrupts the threads, and fills a SampleLog
//   unwinder.h      finds the callers, through a CodeMap and each library's UnwindTable
//   profile_writer  turns the log into a message
#ifndef FARCALL_SERVER_WORKER_PROFILE_PROFILER_H_
#define FARCALL_SERVER_WORKER_PROFILE_PROFILER_H_

#include <map>
#include <memory>

#include "server/worker/profile/stack_sampler.h"

namespace farcall::server {

// A Stopwatch owns it, and only the worker's main thread may call it.
class Profiler {
 public:
  static absl::StatusOr<std::unique_ptr<Profiler>> Start(v1::ProfileRequest::Sampler wanted);

  // Runs one batch, which makes its calls through Sample.
  absl::Status RunBatch(absl::FunctionRef<absl::Status()> batch);
  absl::Status Sample(absl::FunctionRef<absl::Status()> calls);
  // What the hardware has counted in a batch of so many calls, if it has.
  void AddCounts(const google::protobuf::Map<std::string, uint64_t>& counts, uint64_t calls);

  // Ends the sampling. No other method may be called afterwards.
  v1::Profile Finish();

 private:
  Profiler() = default;

  const CodeMap code_;
  SampleLog log_;
  std::unique_ptr<StackSampler> sampler_;  // It borrows the two above.
  v1::Profile profile_;
  std::map<std::string, double> counts_;
  double counted_calls_ = 0;
  double calls_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PROFILE_PROFILER_H_
