#include "client/tune/search.h"

#include <algorithm>

namespace farcall::tune {
namespace {

// The share of a run that samples the whole space, to find the right hill to climb.
constexpr double kSamplingShare = 1.0 / 3;
// A space that is too large to list counts as empty after this many misses in a row.
constexpr int kMostMisses = 1 << 20;

}  // namespace

Search::Search(const Space& space, uint64_t seed) : space_(space), random_(seed) {
  if (space.listed()) shuffled_ = *space.listed();
  std::ranges::shuffle(shuffled_, random_);
}

std::optional<CandidateId> Search::Draw() {
  while (!shuffled_.empty()) {
    const CandidateId id = shuffled_.back();
    shuffled_.pop_back();
    if (!taken_.contains(id)) return id;
  }
  std::uniform_int_distribution<CandidateId> any(0, space_.combinations() - 1);
  for (int misses = 0; !space_.listed() && misses < kMostMisses; ++misses) {
    const CandidateId id = any(random_);
    if (!taken_.contains(id) && space_.Allows(id)) return id;
  }
  return std::nullopt;
}

std::vector<CandidateId> Search::Next(size_t count, const std::vector<CandidateId>& ranking,
                                      double spent) {
  std::vector<CandidateId> batch;
  const auto take = [&](CandidateId id) {
    if (taken_.insert(id).second) batch.push_back(id);
  };
  for (const CandidateId good : ranking) {
    if (spent < kSamplingShare || batch.size() == count) break;
    if (explored_.contains(good)) continue;
    for (const CandidateId neighbour : space_.Neighbours(good)) {
      if (batch.size() < count) take(neighbour);
    }
    if (batch.size() < count) explored_.insert(good);
  }
  while (batch.size() < count) {
    const std::optional<CandidateId> id = Draw();
    if (!id) break;
    take(*id);
  }
  return batch;
}

}  // namespace farcall::tune
