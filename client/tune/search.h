// Decides which candidates to try next: at random at first, and then near the best. If there is
// time, that comes to all of them.
#ifndef FARCALL_CLIENT_TUNE_SEARCH_H_
#define FARCALL_CLIENT_TUNE_SEARCH_H_

#include <random>
#include <set>
#include <vector>

#include "client/tune/space.h"

namespace farcall::tune {

// One run owns it, and it is not thread-safe. The space must outlive it.
class Search {
 public:
  Search(const Space& space, uint64_t seed);

  // Marks a candidate as one not to give again.
  void Exclude(CandidateId id) { taken_.insert(id); }

  // At most `count` new candidates, and none when no more can be found. `ranking` has those that
  // worked, from the best down. `spent` is the fraction of the run's allowance that has gone.
  std::vector<CandidateId> Next(size_t count, const std::vector<CandidateId>& ranking,
                                double spent);

 private:
  std::optional<CandidateId> Draw();

  const Space& space_;
  std::mt19937_64 random_;
  std::vector<CandidateId> shuffled_;  // What Draw has left of a listed space.
  std::set<CandidateId> taken_;
  std::set<CandidateId> explored_;  // Each of their neighbours is taken.
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_SEARCH_H_
