// Builds the candidates' modules, several at once. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_BUILDS_H_
#define FARCALL_CLIENT_TUNE_BUILDS_H_

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "client/workload/built_module.h"

namespace farcall::tune {

// A module that is ready to send, or the compiler's complaint.
using Build = absl::StatusOr<workload::BuiltModule>;

// Keeps builds by their flags, so candidates that differ only in other things share one. One run
// owns it. Any thread may call Of, but not during the other methods.
class Builds {
 public:
  // With `jobs` of zero, it runs a compiler for each CPU.
  explicit Builds(int jobs);

  size_t jobs() const { return jobs_; }

  // Builds those that it lacks, and waits for every compiler to end. The workloads may differ only
  // in their flags. `tick` is called now and then, on this thread.
  void Add(Session& session, const std::vector<Workload>& workloads,
           const std::function<void()>& tick);
  const Build& Of(const Workload& workload) const { return *builds_.at(KeyOf(workload)); }
  // Removes the files of all the others.
  void KeepOnly(const std::vector<Workload>& workloads);

 private:
  using Key = std::vector<std::string>;

  static const Key& KeyOf(const Workload& workload) { return workload.module.build.flags; }

  const size_t jobs_;
  std::map<Key, std::unique_ptr<const Build>> builds_;
  bool has_warned_ = false;
};

// Fails only for what other flags would not mend, such as a missing compiler.
Build BuildOne(Session& session, const Workload& job);

inline DLDevice DeviceOf(const Workload& job) {
  return job.device.value_or(workload::DefaultDevice(job.module.name));
}

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_BUILDS_H_
