// The final of a tuning run: heats in which the best candidates are timed by turns, and the slower
// half drops out. A few samples cannot rank close rivals, and the one that looks best of many has
// probably been lucky.
#ifndef FARCALL_CLIENT_TUNE_FINAL_H_
#define FARCALL_CLIENT_TUNE_FINAL_H_

#include <functional>
#include <vector>

#include "client/tune/tester.h"

namespace farcall::tune {

inline constexpr size_t kMostFinalists = 6;
inline constexpr size_t kQualifyingRounds = 4;

struct Finalist {
  size_t index = 0;  // Among those that entered.
  Placing placing;   // From its last heat, and scaled by the winner's in that heat.
};

// The indices of the quickest few, from the best down. `turns` has each one's result in each round,
// and `work` what to divide its times by.
std::vector<size_t> Qualify(const std::vector<std::vector<BenchResult>>& turns,
                            const std::vector<double>& work);

// Times those of the entrants, in that order, for about that long.
using HeatRunner =
    std::function<std::vector<Placing>(const std::vector<size_t>&, std::chrono::nanoseconds)>;

// `work` has the work of one call for each entrant, by which its time is divided. There are at
// least two, and the likeliest winner is first. The result has them all, from the winner down.
std::vector<Finalist> RunFinal(const std::vector<double>& work, std::chrono::nanoseconds budget,
                               const HeatRunner& run_heat);

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_FINAL_H_
