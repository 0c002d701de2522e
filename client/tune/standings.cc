#include "client/tune/standings.h"

#include <algorithm>

namespace farcall::tune {
namespace {

// A trial may take this many times as long as the quickest did. Until one has worked, the limit
// rises fourfold, so many times.
constexpr std::chrono::seconds kShortestLimit(1);
constexpr int kLimitFactor = 10;
constexpr int kMostRelents = 3;
// A store may hold any number, and the limits must not overflow.
constexpr double kLongestTrialNs = 1e13;

// A trial sees one placement of the tensors and one moment of the host. Each can move a time by a
// quarter.
constexpr double kContenderWithin = 1.6;
constexpr size_t kMostContenders = 24;

}  // namespace

void Standings::Add(CandidateId id, Trial trial) {
  const absl::MutexLock lock(&mutex_);
  const Trial& added = trials_[id] = std::move(trial);
  if (best_ == id) {
    const std::vector<CandidateId> ranking = Rank();
    best_ = ranking.empty() ? std::nullopt : std::optional(ranking[0]);
  }
  if (!added.worked()) return;
  if (!best_ || added.cost < trials_.at(*best_).cost) best_ = id;
  const Duration spent(static_cast<int64_t>(std::min(added.spent_ns, kLongestTrialNs)));
  quickest_ = std::min(quickest_.value_or(spent), spent);
  spent_ += spent;
}

size_t Standings::size() const {
  const absl::MutexLock lock(&mutex_);
  return trials_.size();
}

Trial Standings::Of(CandidateId id) const {
  const absl::MutexLock lock(&mutex_);
  return trials_.at(id);
}

std::optional<Trial> Standings::Best() const {
  const absl::MutexLock lock(&mutex_);
  return best_ ? std::optional(trials_.at(*best_)) : std::nullopt;
}

std::vector<CandidateId> Standings::Rank() const {
  std::multimap<double, CandidateId> by_cost;
  for (const auto& [id, trial] : trials_) {
    if (trial.worked()) by_cost.emplace(trial.cost, id);
  }
  std::vector<CandidateId> ids;
  ids.reserve(by_cost.size());
  for (const auto& entry : by_cost) ids.push_back(entry.second);
  return ids;
}

std::vector<CandidateId> Standings::Ranking() const {
  const absl::MutexLock lock(&mutex_);
  return Rank();
}

std::vector<CandidateId> Standings::Contenders() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<CandidateId> ids = Rank();
  ids.resize(std::min(ids.size(), kMostContenders));
  // The runner-up always gets a second look.
  while (ids.size() > 2 &&
         trials_.at(ids.back()).cost > kContenderWithin * trials_.at(ids[0]).cost) {
    ids.pop_back();
  }
  return ids;
}

std::vector<TuneCandidate> Standings::Candidates() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<TuneCandidate> candidates;
  candidates.reserve(trials_.size());
  for (const CandidateId id : Rank()) candidates.push_back(trials_.at(id).candidate);
  std::ranges::stable_sort(candidates, {}, [](const TuneCandidate& one) {
    return one.gflops || one.gbytes_per_s ? -one.gflops.value_or(one.gbytes_per_s.value_or(0))
                                          : *one.median_ns;
  });
  for (const auto& [id, trial] : trials_) {
    if (!trial.worked()) candidates.push_back(trial.candidate);
  }
  return candidates;
}

std::optional<std::string> Standings::CommonMistake() const {
  const absl::MutexLock lock(&mutex_);
  std::optional<std::string> message;
  for (const auto& [id, trial] : trials_) {
    if (!trial.may_be_mistyped ||
        message.value_or(trial.candidate.message) != trial.candidate.message)
      return std::nullopt;
    message = trial.candidate.message;
  }
  return message;
}

Standings::Duration Standings::Spent() const {
  const absl::MutexLock lock(&mutex_);
  return spent_;
}

Standings::Duration Standings::Limit() const {
  const absl::MutexLock lock(&mutex_);
  if (!quickest_) return kShortestLimit * (1 << 2 * relents_);
  return std::max<Duration>(kShortestLimit, kLimitFactor * *quickest_);
}

void Standings::Relent() {
  if (TimedOutBefore(Duration::max()).empty()) return;
  const absl::MutexLock lock(&mutex_);
  relents_ = std::min(relents_ + 1, kMostRelents);
}

std::vector<CandidateId> Standings::TimedOutBefore(Duration limit) const {
  const absl::MutexLock lock(&mutex_);
  std::vector<CandidateId> ids;
  for (const auto& [id, trial] : trials_) {
    const bool timed_out = trial.candidate.status == TuneCandidate::Status::kTimedOut;
    if (timed_out && trial.spent_ns < static_cast<double>(limit.count())) ids.push_back(id);
  }
  return ids;
}

}  // namespace farcall::tune
