#include "server/gateway/state/module_restarts.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "farcall/module.h"

namespace farcall::server {
namespace {

using ModulesById = std::map<uint64_t, const ModuleSource*>;

// A signature may begin with its function's name.
std::string_view WithoutName(std::string_view signature) {
  return signature.substr(std::min(signature.find('('), signature.size()));
}

bool HasOutput(const std::string& signature) {
  return absl::StrContains(signature, "(out ") || absl::StrContains(signature, ", out ") ||
         absl::StrContains(signature, "inout ");
}

void AddWithLibraries(const ModuleSource& source, ModulesById& modules) {
  if (!modules.emplace(source.history->id, &source).second) return;
  for (const auto& [name, library] : source.history->libraries) AddWithLibraries(library, modules);
}

void AddModulesBehind(ArgValue value, ModulesById& modules) {
  if (value.type_code() == kFarcallList || value.type_code() == kFarcallMap) {
    for (const RetValue& item : internal::Items(*value.ptr<FarcallList>())) {
      AddModulesBehind(item, modules);
    }
  }
  const WorkerObject* record = WorkerObject::Of(value);
  if (record == nullptr) return;
  if (const auto* module = std::get_if<ModuleSource>(&record->recipe)) {
    AddWithLibraries(*module, modules);
  } else if (const auto* function = std::get_if<FunctionSource>(&record->recipe)) {
    AddModulesBehind(function->module, modules);
  }
}

}  // namespace

ModuleRestarts::ModuleRestarts(std::span<const RetValue> benchmarked, bool wants_fresh)
    : wants_fresh_(wants_fresh) {
  for (const RetValue& function : benchmarked) {
    const WorkerObject& record = *WorkerObject::Of(function);
    benchmarked_.emplace(record.name, record.signature);
  }
}

const std::string* ModuleRestarts::FindSetUp(const ModuleHistory& history) const {
  for (const auto& changer : history.set_up_by) {
    const auto is_same_or_variant = [&changer](const auto& benchmarked) {
      return benchmarked.first == changer.first ||
             (HasOutput(changer.second) &&
              WithoutName(benchmarked.second) == WithoutName(changer.second));
    };
    if (std::ranges::none_of(benchmarked_, is_same_or_variant)) return &changer.first;
  }
  return nullptr;
}

std::string ModuleRestarts::AllowDoubtful(std::span<const RetValue> functions,
                                          std::span<const RetValue> arguments) {
  if (wants_fresh_) return "";
  ModulesById modules;
  for (const RetValue& function : functions) AddModulesBehind(function, modules);
  for (const RetValue& argument : arguments) AddModulesBehind(argument, modules);
  bool is_refused = false;
  std::set<std::string> doubts;
  for (const auto& [id, source] : modules) {
    const ModuleHistory& history = *source->history;
    if (!history.first_changed_by) continue;
    if (FindSetUp(history) != nullptr) {
      is_refused = true;
      continue;
    }
    allowed_.insert(id);
    doubts.insert(Cat(*history.first_changed_by, " may have left state in ", source->name));
  }
  return is_refused ? "" : absl::StrJoin(doubts, " and ");
}

absl::Status ModuleRestarts::Check(const ModuleSource& source) const {
  const ModuleHistory& history = *source.history;
  if (wants_fresh_ || !history.first_changed_by || allowed_.contains(history.id)) {
    return absl::OkStatus();
  }
  const std::string* set_up = FindSetUp(history);
  return Failure(ErrorKind::kLost, source.name,
                 " would lose its state: ", set_up != nullptr ? *set_up : *history.first_changed_by,
                 " has changed its variables, but a comparison, a reference and a thread count "
                 "each load it into a new process. Set it up in a constructor or in the function "
                 "itself, and load it again; or time the function alone; or ask for a fresh "
                 "worker, to do without that state");
}

}  // namespace farcall::server
