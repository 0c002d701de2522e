// What it costs to start using a model: loading it, the first inference, and memory.
#ifndef FARCALL_SERVER_LOADERS_MODELS_START_COSTS_H_
#define FARCALL_SERVER_LOADERS_MODELS_START_COSTS_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace farcall::v1 {
class ModelProfile;
}  // namespace farcall::v1

namespace farcall::server::models {

// These happen once, before anyone asks for a profile, so they are always noted. Whatever holds the
// runtime's form of a model owns one. It is thread-safe.
class StartCosts {
 public:
  // What the worker's memory is counted from. Take it before the model's file is read.
  static uint64_t ResidentBytes();

  explicit StartCosts(uint64_t resident_before) : resident_before_(resident_before) {}

  // Calls `load`, and notes its time unless the model has run already.
  void Load(absl::FunctionRef<void()> load);
  // Has `run` do `times` inferences, and notes the time of the first that there ever is.
  void Run(uint64_t times, absl::FunctionRef<void(uint64_t times)> run);
  // Call it between batches of runs. Only the first few count: a runtime has all its memory by
  // then, and a profiler has not yet taken any.
  void NoteMemory();

  void Report(v1::ModelProfile& profile) const;

 private:
  const uint64_t resident_before_;
  std::atomic<bool> has_run_ = false;

  mutable absl::Mutex mutex_;
  std::optional<uint64_t> load_ns_ ABSL_GUARDED_BY(mutex_);
  std::optional<uint64_t> first_inference_ns_ ABSL_GUARDED_BY(mutex_);
  std::optional<uint64_t> peak_bytes_ ABSL_GUARDED_BY(mutex_);
  int memory_notes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace farcall::server::models

#endif  // FARCALL_SERVER_LOADERS_MODELS_START_COSTS_H_
