#include "server/gateway/state/module_tracker.h"

#include <atomic>
#include <climits>

namespace farcall::server {

std::shared_ptr<ModuleHistory> NewModuleHistory() {
  static std::atomic<uint64_t> last_id = 0;
  return std::make_shared<ModuleHistory>(ModuleHistory{.id = ++last_id});
}

absl::Status ModuleTracker::PrepareLoad(const ModuleSource& source, ipc::Load* load) {
  const ModuleHistory& history = *source.history;
  if (history.cause_of_loss) {
    return Failure(ErrorKind::kLost, source.name, " lost its state when its worker died (",
                   *history.cause_of_loss, "): ", history.first_changed_by.value_or(""),
                   history.first_change_is_certain ? " had" : " may have",
                   " changed its variables. Load it again, and repeat the calls that set it up");
  }
  if (restarts_) FARCALL_RETURN_IF_ERROR(restarts_->Check(source));
  std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
  loaded_[history.id] = source.history;
  load->set_id(history.id);
  load->set_name(source.name);
  load->set_path(source.path.string());
  load->set_keep(history.is_registered);
  load->set_threads(source.threads);
  return absl::OkStatus();
}

absl::Status ModuleTracker::GrantLibrary(const ipc::Need::Library& need,
                                         const ModuleCatalog& catalog, ipc::Grant* grant) {
  const std::shared_ptr<ModuleHistory> user = Find(need.user());
  if (user == nullptr) return absl::OkStatus();
  if (!user->has_loaded && catalog) {
    // Only a module that has loaded is taken, so none can come to need itself.
    const absl::StatusOr<ModuleSource> found = catalog(need.name());
    if (found.ok() && found->history->has_loaded) user->libraries.emplace(need.name(), *found);
  }
  const auto library = user->libraries.find(need.name());
  if (library == user->libraries.end()) return absl::OkStatus();
  return PrepareLoad(library->second, grant->mutable_module());
}

void ModuleTracker::OnAnswer(const ipc::Task& task, const ipc::Answer& answer,
                             const WorkerObject* subject) {
  if (restarts_) return;
  if (task.has_load() && !answer.has_error()) {
    const std::shared_ptr<ModuleHistory> history = Find(task.load().id());
    if (history != nullptr && !std::exchange(history->has_loaded, true)) {
      history->soname = answer.soname().substr(0, NAME_MAX);
    }
  }
  if (subject == nullptr) return;
  const auto record = [&](uint64_t id, bool is_certain) {
    const std::shared_ptr<ModuleHistory> history = Find(id);
    if (history == nullptr) return;
    const std::string name = subject->name.empty() ? "a closure" : subject->name;
    if (!history->first_changed_by || (is_certain && !history->first_change_is_certain)) {
      history->first_changed_by = name;
      history->first_change_is_certain = is_certain;
    }
    if (is_certain && task.has_call()) history->set_up_by.try_emplace(name, subject->signature);
  };
  for (const uint64_t id : answer.changed_modules()) record(id, true);
  for (const uint64_t id : answer.possibly_changed_modules()) record(id, false);
}

void ModuleTracker::OnWorkerGone(std::string_view cause) {
  for (const auto& [id, maybe] : std::exchange(loaded_, {})) {
    const std::shared_ptr<ModuleHistory> history = maybe.lock();
    if (!restarts_ && history != nullptr && history->first_changed_by) {
      history->cause_of_loss.emplace(cause);
    }
  }
}

std::shared_ptr<ModuleHistory> ModuleTracker::Find(uint64_t id) const {
  const auto found = loaded_.find(id);
  return found == loaded_.end() ? nullptr : found->second.lock();
}

}  // namespace farcall::server
