#include "server/gateway/session/session_log.h"

#include <atomic>
#include <utility>

namespace farcall::server {
namespace {

std::atomic<uint64_t> sessions_begun = 0;

Counts ByOutcome(const std::array<uint64_t, kOutcomes>& counts) {
  Counts named;
  for (size_t i = 0; i < kOutcomes; ++i) {
    if (counts[i] != 0) named[NameOfOutcome(i)] += counts[i];
  }
  return named;
}

LogFields FieldsOf(const ModuleSource& module) {
  if (module.sha256.empty()) return {{"module", module.name}, {"path", module.path.string()}};
  return {{"module", module.name}, {"sha256", module.sha256}};
}

// The lines after the first hold what the client's code printed, which is the client's business.
void AddOutcome(const absl::Status& outcome, LogFields& fields) {
  fields.emplace_back("outcome", NameOfOutcome(OutcomeOf(outcome)));
  fields.emplace_back("message", Cat(outcome.message().substr(0, outcome.message().find('\n'))));
}

}  // namespace

SessionLog::SessionLog(const Caller& caller, Metrics& metrics)
    : caller_(caller), metrics_(metrics), measured_(metrics.wanted), number_(++sessions_begun) {}

void SessionLog::Write(Level level, std::string_view event, LogFields fields) const {
  fields.insert(fields.begin(), {{"session", number_}, {"client", caller_.name}});
  Log(level, event, fields);
}

void SessionLog::OnTurnedAway(const absl::Status& why) {
  metrics_.turned_away.Add();
  LogSparingly(Level::kWarning, "refused",
               {{"address", caller_.address}, {"message", Cat(why.message())}});
}

void SessionLog::OnBegin() {
  Write(Level::kInfo, "session_began",
        {{"address", caller_.address}, {"credential", caller_.credential}});
}

void SessionLog::OnEnd(const absl::Status& ending) {
  LogFields fields = {{"seconds", std::chrono::duration<double>(Clock::now() - began_).count()},
                      {"calls", ByOutcome(calls_)},
                      {"benchmarks", ByOutcome(benchmarks_)}};
  AddOutcome(ending, fields);
  Write(ending.ok() ? Level::kInfo : Level::kWarning, "session_ended", std::move(fields));
}

void SessionLog::OnLoad(const ModuleSource& module) {
  Write(Level::kInfo, "load", FieldsOf(module));
}

void SessionLog::OnLoadFailed(const ModuleSource& module, const absl::Status& failure) {
  LogFields fields = FieldsOf(module);
  AddOutcome(failure, fields);
  Write(Level::kWarning, "load_failed", std::move(fields));
}

void SessionLog::OnWorkerLost(const ModuleSource* module, const absl::Status& failure) {
  metrics_.workers_lost[OutcomeOf(failure)].Add();
  LogFields fields = module == nullptr ? LogFields() : FieldsOf(*module);
  AddOutcome(failure, fields);
  Write(Level::kWarning, "worker_lost", std::move(fields));
}

void SessionLog::OnBenchmark(const absl::Status& outcome) {
  ++benchmarks_[OutcomeOf(outcome)];
  metrics_.benchmarks[OutcomeOf(outcome)].Add();
}

void SessionLog::Measure(const absl::Status& outcome) {
  const Clock::time_point now = Clock::now();
  metrics_.calls[OutcomeOf(outcome)].Add();
  metrics_.call_times.Add(now - std::exchange(call_began_, now));
}

}  // namespace farcall::server
