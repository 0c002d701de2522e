#include "server/gateway/state/module_tracker.h"

#include <algorithm>
#include <atomic>
#include <climits>

#include "absl/strings/match.h"

namespace farcall::server {
namespace {

// A signature may begin with its function's name.
std::string_view WithoutName(std::string_view signature) {
  return signature.substr(std::min(signature.find('('), signature.size()));
}

}  // namespace

std::shared_ptr<ModuleHistory> NewModuleHistory() {
  static std::atomic<uint64_t> last_id = 0;
  return std::make_shared<ModuleHistory>(ModuleHistory{.id = ++last_id});
}

void ModuleTracker::AddBenchmarked(const std::string& name, const std::string& signature) {
  benchmarked_.emplace(name, signature);
}

// It does if it is benchmarked itself, or is another variant of a kernel that is.
bool ModuleTracker::WritesOnlyScratch(const std::string& function,
                                      const std::string& signature) const {
  const bool is_kernel = absl::StrContains(signature, "(out ") ||
                         absl::StrContains(signature, ", out ") ||
                         absl::StrContains(signature, "inout ");
  return std::ranges::any_of(benchmarked_, [&](const auto& benchmarked) {
    return benchmarked.first == function ||
           (is_kernel && WithoutName(benchmarked.second) == WithoutName(signature));
  });
}

absl::Status ModuleTracker::PrepareLoad(const ModuleSource& source, ipc::Load* load) {
  const ModuleHistory& history = *source.history;
  if (history.cause_of_loss) {
    return Failure(
        ErrorKind::kLost, source.name, " lost its state when its worker died (",
        *history.cause_of_loss, "): ", history.first_changed_by.value_or(""),
        " had changed its variables. Load it again, and repeat the calls that set it up");
  }
  for (const auto& [function, signature] : history.set_up_by) {
    if (benchmarked_.empty() || WritesOnlyScratch(function, signature)) continue;
    return Failure(ErrorKind::kLost, source.name, " would lose its state: ", function,
                   " has changed its variables, but a comparison, a reference, a thread count and "
                   "a fresh worker each load it into a new process. Set it up in a constructor or "
                   "in the function itself, and load it again; or time the function alone");
  }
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
  if (!benchmarked_.empty()) return;
  if (task.has_load() && !answer.has_error()) {
    const std::shared_ptr<ModuleHistory> history = Find(task.load().id());
    if (history != nullptr && !std::exchange(history->has_loaded, true)) {
      history->soname = answer.soname().substr(0, NAME_MAX);
    }
  }
  if (subject == nullptr) return;
  for (const uint64_t id : answer.changed_modules()) {
    const std::shared_ptr<ModuleHistory> history = Find(id);
    if (history == nullptr) continue;
    const std::string name = subject->name.empty() ? "a closure" : subject->name;
    if (!history->first_changed_by) history->first_changed_by = name;
    if (task.has_call()) history->set_up_by.try_emplace(name, subject->signature);
  }
}

void ModuleTracker::OnWorkerGone(std::string_view cause) {
  for (const auto& [id, maybe] : std::exchange(loaded_, {})) {
    const std::shared_ptr<ModuleHistory> history = maybe.lock();
    if (benchmarked_.empty() && history != nullptr && history->first_changed_by) {
      history->cause_of_loss.emplace(cause);
    }
  }
}

std::shared_ptr<ModuleHistory> ModuleTracker::Find(uint64_t id) const {
  const auto found = loaded_.find(id);
  return found == loaded_.end() ? nullptr : found->second.lock();
}

}  // namespace farcall::server
