// Decides whether a function's results are right. All of it runs in the gateway, on copies that no
// worker can reach.
#ifndef FARCALL_SERVER_GATEWAY_BENCH_CHECKER_H_
#define FARCALL_SERVER_GATEWAY_BENCH_CHECKER_H_

#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "common/stats/match.h"
#include "common/types/results.h"
#include "server/gateway/bench/bound_function.h"
#include "server/gateway/bench/client_reference.h"
#include "server/gateway/bench/result_content.h"
#include "server/gateway/bench/rounding.h"

namespace farcall::server {

// What the checks have learnt of one function.
struct Findings {
  uint64_t checks = 0;        // Comparisons that a wrong answer would have failed.
  uint64_t fresh_checks = 0;  // Those of them that were on fresh inputs.
  std::set<std::string> warnings;
  RetValue returned;                // Its own result on the known inputs, if that is a scalar.
  std::set<size_t> changed_inputs;  // Those that it changes or is declared to, by index.
  bool may_skip_work = false;       // It is far quicker when its outputs already hold the answer.
  double explained_rtol = 0;        // See TryRounding.
  double quickest_known_ns = HUGE_VAL;
  // The times of pairs of single calls, made in the same way but for what the inputs held.
  std::vector<double> known_ns;
  std::vector<double> fresh_ns;
};

// Compares a function's results with the expected ones and with a reference function's. "Known"
// inputs are the caller's, and "fresh" ones are made up. A failed check is kWrongResult.
//
// One benchmark owns it, and only that session's thread may call it.
class Checker {
 public:
  // `budget` must outlive the checker.
  Checker(MemoryBudget& budget, const stats::Tolerance& tolerance, types::ResultFilter filter,
          uint64_t seed)
      : budget_(budget), tolerance_(tolerance), filter_(std::move(filter)), random_(seed) {}

  // Takes the expected results out of the worker's sight, unless the client still holds them.
  absl::Status Expect(const std::vector<RetValue>& expected);
  void SetReference(std::unique_ptr<BoundFunction> reference) { reference_ = std::move(reference); }
  void SetReference(ClientReference reference) { client_reference_.emplace(std::move(reference)); }
  absl::Status TearDownReference();
  bool has_reference() const { return reference_ != nullptr || client_reference_.has_value(); }
  // The time that has gone on waiting for the client's reference, without the device.
  double client_ns() const { return client_reference_ ? client_reference_->waited_ns() : 0; }
  // Whether there is anything to compare results with.
  bool judges() const { return has_reference() || !expected_.empty(); }

  // Checks one call on the known inputs, and gives its time.
  absl::StatusOr<double> CheckKnown(BoundFunction& function, Findings& findings);
  // Checks two of those, and then calls on fresh inputs until one gives numbers to compare. It
  // needs a reference.
  absl::Status CheckFresh(BoundFunction& function, Findings& findings);
  // Looks for inputs that the timed calls have changed.
  absl::Status CheckTimedInputs(BoundFunction& function, Findings& findings) const;
  // The checks that follow the samples, whose median is `median_ns`. It fails with kBadArgument if
  // no check so far had anything to compare, or if no input changes the reference's answer.
  absl::Status CheckLast(BoundFunction& function, double median_ns, Findings& findings);

 private:
  // The contents of a call's input tensors, and where they came from.
  struct Inputs {
    static constexpr int kKnown = -1;

    std::vector<Tensor> tensors;
    // kKnown, 0 for fresh ones in the range of the known, or 1 + an index into kFallbackRanges.
    int source = kKnown;
  };

  // What a call did.
  struct Outcome {
    RetValue result;  // What the filter has left of it.
    RetValue own_scalar;
    std::vector<Tensor> inputs;  // As the call left them.
    double call_ns = 0;
    // The next two are only set for the reference.
    ResultContent content;  // Of the result, and of the inputs that the call changed.
    bool is_idle = false;   // It changed no tensor, and returned nothing of its own.

    // Part `i` is input `i`, and the result comes after the inputs.
    RetValue part(size_t i) const { return i < inputs.size() ? RetValue(inputs[i]) : result; }
    bool can_be_compared() const { return !is_idle && !content.has_only_non_finite; }
  };

  static Inputs KnownInputs(const BoundFunction& function);
  std::optional<types::Bounds> DeclaredBounds(const BoundFunction& function, size_t input) const;
  absl::StatusOr<Inputs> FreshInputs(const BoundFunction& function, int source);
  const std::string& reference_name() const {
    return client_reference_ ? client_reference_->name() : reference_->name();
  }
  absl::StatusOr<Tensor> NewTensor(const wire::Layout& layout);
  absl::StatusOr<Tensor> NewTensor(const Tensor& like) { return NewTensor(wire::Layout::Of(like)); }
  absl::StatusOr<RetValue> Filter(const BoundFunction& function, ArgValue result) const;
  absl::StatusOr<RetValue> Keep(ArgValue value);
  absl::StatusOr<Outcome> Call(BoundFunction& function, const Inputs& inputs);
  absl::StatusOr<Outcome> CallReference(const BoundFunction& function, const Inputs& inputs);
  absl::StatusOr<Outcome> CallOnDevice(const Inputs& inputs);
  absl::StatusOr<Outcome> CallOnClient(const BoundFunction& function, const Inputs& inputs);
  absl::Status CheckInputs(const BoundFunction& function, const Inputs& inputs,
                           Findings& findings) const;
  absl::Status CheckExpected(BoundFunction& function, const Inputs& inputs, const Outcome& actual);
  absl::Status Agree(BoundFunction& function, const Inputs& inputs, const Outcome& actual,
                     const Outcome& truth, Findings& findings);
  absl::Status MatchPart(BoundFunction& function, const Inputs& inputs, size_t part,
                         const AnswerPair& answers, Findings& findings);
  absl::StatusOr<AnswerPair> CallOnStretch(BoundFunction& function, const Inputs& inputs,
                                           size_t part, Stretch stretch);
  absl::StatusOr<Outcome> CompareWithReference(BoundFunction& function, const Inputs& inputs,
                                               const Outcome& actual, Findings& findings);
  absl::Status SeekOtherAnswers(BoundFunction& function, Findings& findings);
  absl::Status JudgeConstantAnswer(Findings& findings) const;
  std::vector<RetValue> Peers(BoundFunction& function, const Inputs& inputs, size_t part);
  absl::Status RefuseEmptyChecks() const;

  MemoryBudget& budget_;
  const stats::Tolerance tolerance_;
  const types::ResultFilter filter_;
  std::mt19937_64 random_;
  // No worker maps it, and it counts toward the server's memory.
  std::shared_ptr<Arena> private_arena_;
  std::vector<RetValue> expected_;
  std::unique_ptr<BoundFunction> reference_;
  std::optional<ClientReference> client_reference_;  // In place of that.
  std::optional<Outcome> known_truth_;
  std::optional<RetValue> first_answer_;  // The reference's first that could be compared.
  bool answer_varies_ = false;            // A later one was another.
  std::set<size_t> varied_inputs_;        // Those that have differed from the known ones.
  std::set<size_t> overwritten_inputs_;   // Those that the reference has changed.
  // The source at which the search for other answers ended. Both sides of a comparison go as far.
  std::optional<int> last_source_sought_;
  // By source of inputs and part of the outcome. See stats::Provenance.
  std::map<std::pair<int, size_t>, std::vector<RetValue>> peers_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_BENCH_CHECKER_H_
