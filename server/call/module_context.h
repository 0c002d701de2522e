// Lets each module of a session behave as if it had the process to itself.
//
// A module that is built with -ffast-math, or that calls chdir or omp_set_num_threads, changes the
// whole process. Its ModuleContext saves those settings when another module's code is about to
// run, and brings them back later. Nothing happens while calls stay with one module.
//
// The context also notices when a module's state changes, so that the gateway knows which modules
// a new worker could not load again as they were.
#ifndef FARCALL_SERVER_CALL_MODULE_CONTEXT_H_
#define FARCALL_SERVER_CALL_MODULE_CONTEXT_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/call/process_settings.h"

namespace farcall::server {

// What is known of a change to a module's state, from the least to the most.
enum class Change : uint8_t {
  kNone,
  kPossible,  // Some of the state is not watched, or what has changed is usually not state.
  kCertain,
};

// Watches some of a module's state. Only the worker's main thread calls it.
class ChangeDetector {
 public:
  virtual ~ChangeDetector() = default;

  // Whether the state has changed since the last call of this method.
  virtual Change Poll() = 0;
};

// Something that is in force only while the process has the settings of its module.
class ModuleSetting {
 public:
  virtual ~ModuleSetting() = default;

  virtual void Enter() = 0;
  virtual void Leave() = 0;
};

// A module, its functions and its objects share the ownership of its context. Only the worker's
// main thread switches contexts. On any other thread, the methods that would switch do nothing.
class ModuleContext : public std::enable_shared_from_this<ModuleContext> {
 public:
  // While a Scope exists, the process has the settings of its context. The outermost Scope leaves
  // them in place when it ends, because the next call is likely to be to the same module.
  class Scope {
   public:
    explicit Scope(ModuleContext& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    std::shared_ptr<ModuleContext> outer_;
  };

  // While one exists, its owner decides which CPUs the worker runs on, and no module does. It
  // begins by allowing all of the worker's CPUs.
  class CpuOverride {
   public:
    CpuOverride();
    CpuOverride(const CpuOverride&) = delete;
    CpuOverride& operator=(const CpuOverride&) = delete;
    ~CpuOverride();
  };

  // `module_id` is what TakeChangedModules reports. 0 is never reported.
  static std::shared_ptr<ModuleContext> Create(uint64_t module_id);
  // The context of the worker's own code, and of the drivers that it opens.
  static ModuleContext& OfWorker();
  // The context whose settings the process has.
  static std::shared_ptr<ModuleContext> Current();

  // The worker's own working directory, wherever the current module may have gone.
  static std::filesystem::path SessionFolder();

  // Reports each module whose state has changed since the last call. It looks only at the modules
  // that have run since then, and it may report one twice.
  static void TakeChangedModules(absl::FunctionRef<void(uint64_t module_id, Change)> report);
  // In place of that, after a task that a new worker would repeat. A change is then reported later.
  static void ForgetRuns();

  // Switches to this context now, unless a Scope is open, so that the next Scope costs nothing.
  void Prepare();

  // Every context has a FloatMode of its own. This gives it ProcessSettings and a RandomState too,
  // which make switching cost about a microsecond. Call it before any of the module's code runs.
  void SeparateProcessSettings();

  // Switches `setting` with this context, for as long as it exists. A context has at most one.
  void Own(const std::shared_ptr<ModuleSetting>& setting);

  // Takes the present settings as those that loading the module gives. A later FloatMode or
  // RandomState that differs is a change of state. So are later ProcessSettings if
  // `watch_process_settings` is true, at a cost to each call.
  void FinishLoading(bool watch_process_settings);

  // Polls `detector` after each task in which the module has run, for as long as it exists.
  void Watch(std::weak_ptr<ChangeDetector> detector);
  // Polls the detectors of `other` too, because this module may run that one's code directly.
  void AlsoWatch(const ModuleContext& other);
  // For a module that knows when its state changes. Call it inside a Scope.
  void MarkChanged();

 private:
  struct Settings {
    ProcessSettings process;
    RandomState random;
  };
  struct Watched {
    uint64_t module_id;
    std::weak_ptr<ChangeDetector> detector;
  };
  struct Shared;

  ModuleContext(uint64_t module_id, FloatMode float_mode, std::shared_ptr<Settings> settings)
      : module_id_(module_id), float_mode_(float_mode), settings_(std::move(settings)) {}

  static Shared& shared();
  void Install();
  void SaveProcessSettings();
  bool PollSettings();

  const uint64_t module_id_;
  FloatMode float_mode_;
  std::shared_ptr<Settings> settings_;  // The worker's own, unless they have been separated.
  FloatMode reported_float_mode_ = float_mode_;
  RandomState::Snapshot reported_random_ = {};
  std::optional<ProcessSettings> reported_process_settings_;
  std::weak_ptr<ModuleSetting> own_setting_;
  std::vector<Watched> watched_;
  bool has_run_ = false;  // Since the last TakeChangedModules.
  bool marked_changed_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_MODULE_CONTEXT_H_
