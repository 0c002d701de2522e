#include "server/call/module_context.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace farcall::server {
namespace {

bool OnMainThread() {
  thread_local const bool is_main = gettid() == getpid();
  return is_main;
}

}  // namespace

// What all contexts share. It is never destroyed.
struct ModuleContext::Shared {
  const std::shared_ptr<ModuleContext> worker{new ModuleContext(
      0, FloatMode::Read(), std::make_shared<Settings>(Settings{ProcessSettings::Read()}))};
  std::shared_ptr<ModuleContext> current = worker;
  int open_scopes = 0;
  int cpu_overrides = 0;
  std::vector<std::shared_ptr<ModuleContext>> have_run;
  // What OpenMP's idle threads have inherited from the module that last used them.
  std::pair<FloatMode, CpuSet> open_mp_threads = {FloatMode::Read(), CpuSet::Read()};
};

ModuleContext::Shared& ModuleContext::shared() {
  static auto* const shared = new Shared;
  return *shared;
}

ModuleContext::Scope::Scope(ModuleContext& context) {
  if (!OnMainThread()) return;
  Shared& all = shared();
  if (all.open_scopes++ > 0) outer_ = all.current;
  context.Install();
  if (!std::exchange(context.has_run_, true)) all.have_run.push_back(context.shared_from_this());
}

ModuleContext::Scope::~Scope() {
  if (!OnMainThread()) return;
  --shared().open_scopes;
  if (outer_ != nullptr) outer_->Install();
}

ModuleContext::CpuOverride::CpuOverride() {
  Shared& all = shared();
  if (all.cpu_overrides++ > 0) return;
  all.current->settings_->process.cpus = CpuSet::Read();
  all.worker->settings_->process.cpus.Apply();
}

ModuleContext::CpuOverride::~CpuOverride() {
  Shared& all = shared();
  if (--all.cpu_overrides == 0) all.current->settings_->process.cpus.Apply();
}

std::shared_ptr<ModuleContext> ModuleContext::Create(uint64_t module_id) {
  const ModuleContext& worker = OfWorker();
  return std::shared_ptr<ModuleContext>(
      new ModuleContext(module_id, worker.float_mode_, worker.settings_));
}

ModuleContext& ModuleContext::OfWorker() { return *shared().worker; }

std::shared_ptr<ModuleContext> ModuleContext::Current() { return shared().current; }

std::filesystem::path ModuleContext::SessionFolder() {
  return OfWorker().settings_->process.working_directory;
}

void ModuleContext::Prepare() {
  if (OnMainThread() && shared().open_scopes == 0) Install();
}

void ModuleContext::Install() {
  Shared& all = shared();
  ModuleContext& old = *all.current;
  if (&old == this) return;
  // A driver that is built with -ffast-math must not change what later modules start with.
  if (&old != all.worker.get()) old.float_mode_ = FloatMode::Read();
  float_mode_.Apply();
  if (old.settings_ != settings_) {
    old.SaveProcessSettings();
    ProcessSettings present = old.settings_->process;
    if (all.cpu_overrides > 0) present.cpus = settings_->process.cpus;
    settings_->process.Apply(present);
    settings_->random.Replace(old.settings_->random);
  }
  // A module without settings of its own does not use OpenMP.
  const auto inherited_by_threads = [](const ModuleContext& context) {
    return std::pair(context.float_mode_, context.settings_->process.cpus);
  };
  if (old.settings_ != all.worker->settings_) all.open_mp_threads = inherited_by_threads(old);
  if (settings_ != all.worker->settings_ && all.open_mp_threads != inherited_by_threads(*this)) {
    EndOpenMpThreads();
  }
  if (const auto setting = old.own_setting_.lock()) setting->Leave();
  if (const auto setting = own_setting_.lock()) setting->Enter();
  all.current = shared_from_this();
}

void ModuleContext::Own(const std::shared_ptr<ModuleSetting>& setting) {
  own_setting_ = setting;
  if (OnMainThread() && this == shared().current.get()) setting->Enter();
}

// The context must be the current one.
void ModuleContext::SaveProcessSettings() {
  ProcessSettings present = ProcessSettings::Read();
  if (shared().cpu_overrides > 0) present.cpus = settings_->process.cpus;
  settings_->process = std::move(present);
}

void ModuleContext::SeparateProcessSettings() {
  const Scope scope(OfWorker());
  if (OnMainThread()) OfWorker().SaveProcessSettings();
  settings_ = std::make_shared<Settings>(Settings{OfWorker().settings_->process});
}

void ModuleContext::FinishLoading(bool watch_process_settings) {
  const Scope scope(*this);
  if (watch_process_settings) reported_process_settings_.emplace();
  PollSettings();
  // Loading it again would repeat what its constructors have done to its dependencies.
  for (const Watched& watched : watched_) {
    if (const std::shared_ptr<ChangeDetector> detector = watched.detector.lock()) detector->Poll();
  }
}

void ModuleContext::Watch(std::weak_ptr<ChangeDetector> detector) {
  watched_.push_back({module_id_, std::move(detector)});
}

void ModuleContext::AlsoWatch(const ModuleContext& other) {
  if (&other == this || !OnMainThread()) return;
  for (const Watched& theirs : other.watched_) {
    if (std::ranges::count(watched_, theirs.module_id, &Watched::module_id) == 0) {
      watched_.push_back(theirs);
    }
  }
}

void ModuleContext::MarkChanged() {
  if (OnMainThread()) marked_changed_ = true;
}

bool ModuleContext::PollSettings() {
  const bool is_current = this == shared().current.get();
  if (is_current) {
    float_mode_ = FloatMode::Read();
    if (reported_process_settings_) SaveProcessSettings();
  }
  bool changed = std::exchange(reported_float_mode_, float_mode_) != float_mode_;
  if (settings_ != OfWorker().settings_) {
    const RandomState::Snapshot random = settings_->random.Read(is_current);
    changed |= std::exchange(reported_random_, random) != random;
  }
  if (!reported_process_settings_ || *reported_process_settings_ == settings_->process) {
    return changed;
  }
  reported_process_settings_ = settings_->process;
  return true;
}

void ModuleContext::TakeChangedModules(absl::FunctionRef<void(uint64_t, Change)> report) {
  for (const std::shared_ptr<ModuleContext>& context : shared().have_run) {
    if (context->module_id_ == 0) continue;
    const bool marked = std::exchange(context->marked_changed_, false);
    if (context->PollSettings() || marked) report(context->module_id_, Change::kCertain);
    for (const auto& [module_id, maybe] : context->watched_) {
      const std::shared_ptr<ChangeDetector> detector = maybe.lock();
      const Change change = detector != nullptr ? detector->Poll() : Change::kNone;
      if (change != Change::kNone) report(module_id, change);
    }
  }
  ForgetRuns();
}

void ModuleContext::ForgetRuns() {
  for (const std::shared_ptr<ModuleContext>& context : shared().have_run) context->has_run_ = false;
  shared().have_run.clear();
}

}  // namespace farcall::server
