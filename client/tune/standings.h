// The trials of a tuning run so far, and what follows from them: the ranking, the contenders, and
// how long a trial may take. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_STANDINGS_H_
#define FARCALL_CLIENT_TUNE_STANDINGS_H_

#include <chrono>
#include <map>
#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/tune/space.h"
#include "client/tune/trial.h"

namespace farcall::tune {

// One run owns it. It is thread-safe.
class Standings {
 public:
  using Duration = std::chrono::nanoseconds;

  // A later trial of a candidate replaces an earlier one.
  void Add(CandidateId id, Trial trial);

  size_t size() const;
  Trial Of(CandidateId id) const;
  std::optional<Trial> Best() const;
  // Those that worked, from the best down.
  std::vector<CandidateId> Ranking() const;
  // The start of the ranking: those that may really be the best.
  std::vector<CandidateId> Contenders() const;
  // The ranking, and then those that failed.
  std::vector<TuneCandidate> Candidates() const;
  // The error, if every trial has had the same one, and it is of a kind that a typing error gives.
  std::optional<std::string> CommonMistake() const;
  // The time that the trials which worked took in all.
  Duration Spent() const;

  // For a trial, when the user gives no timeout.
  Duration Limit() const;
  // Raises that, if there are timeouts and nothing has worked yet.
  void Relent();
  // Those that timed out under a shorter limit.
  std::vector<CandidateId> TimedOutBefore(Duration limit) const;

 private:
  std::vector<CandidateId> Rank() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable absl::Mutex mutex_;
  std::map<CandidateId, Trial> trials_ ABSL_GUARDED_BY(mutex_);
  std::optional<CandidateId> best_ ABSL_GUARDED_BY(mutex_);
  std::optional<Duration> quickest_ ABSL_GUARDED_BY(mutex_);
  Duration spent_ ABSL_GUARDED_BY(mutex_){0};
  int relents_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_STANDINGS_H_
