// Decides whether a function's results are right. All of it runs in the gateway, on copies that no
// worker can reach.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_CHECKER_H_
#define FARCALL_SERVER_GATEWAY_BENCH_CHECKER_H_

#include <cmath>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "common/stats/match.h"
#include "server/gateway/bench/contender.h"

namespace farcall::server {

// What the checks have learnt of one function.
struct Findings {
  uint64_t checks = 0;
  std::set<std::string> warnings;
  double quickest_known_ns = HUGE_VAL;
  // The times of pairs of single calls, made in the same way but for what the inputs held.
  std::vector<double> known_ns;
  std::vector<double> fresh_ns;
};

// A failed check is kWrongResult.
class Checker {
 public:
  Checker(MemoryBudget& budget, const stats::Tolerance& tolerance, uint64_t seed)
      : budget_(budget), tolerance_(tolerance), random_(seed) {}

  // Takes the expected results out of the worker's sight, unless the client still holds them.
  absl::Status Expect(const std::vector<RetValue>& expected);
  void SetReference(std::unique_ptr<Contender> reference) { reference_ = std::move(reference); }
  bool has_reference() const { return reference_ != nullptr; }
  // Whether there is anything to compare results with.
  bool judges() const { return has_reference() || !expected_.empty(); }

  // One call on the caller's inputs. Gives its time.
  absl::StatusOr<double> CheckKnown(Contender& contender, Findings& findings);
  // Two of those, and one on fresh inputs. It needs a reference.
  absl::Status CheckFresh(Contender& contender, Findings& findings);
  // After the samples. `median_ns` is theirs.
  absl::Status CheckLast(Contender& contender, double median_ns, Findings& findings);

 private:
  // What a call gave, and what its inputs held afterwards.
  struct Outcome {
    RetValue result;
    std::vector<Tensor> inputs;
    double call_ns = 0;
  };

  absl::StatusOr<Tensor> NewTensor(const Tensor& like);
  absl::StatusOr<RetValue> Keep(ArgValue value);
  absl::StatusOr<std::vector<Tensor>> FreshInputs(const Contender& contender);
  absl::StatusOr<Outcome> Call(Contender& contender, const std::vector<Tensor>& contents);
  absl::StatusOr<Outcome> CallReference(const std::vector<Tensor>& contents);
  absl::Status CheckInputs(const Contender& contender, const std::vector<Tensor>& contents,
                           Findings& findings) const;
  absl::Status Agree(const Contender& contender, const std::vector<Tensor>& contents,
                     const Outcome& actual, const Outcome& truth);

  MemoryBudget& budget_;
  const stats::Tolerance tolerance_;
  std::mt19937_64 random_;
  std::shared_ptr<Arena> vault_;  // No worker maps it, and it counts toward the server's memory.
  std::vector<RetValue> expected_;
  std::unique_ptr<Contender> reference_;
  std::optional<Outcome> known_truth_;
  std::vector<RetValue> peers_;  // The reference's results for other inputs; see stats::Match.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_CHECKER_H_
