// Checks and times a tuning run's candidates on one session. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_TESTER_H_
#define FARCALL_CLIENT_TUNE_TESTER_H_

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "client/tune/reference.h"
#include "client/tune/trial.h"

namespace farcall::tune {

// One candidate, built. What it points to must outlive its use.
struct Entrant {
  Workload workload;
  const workload::BuiltModule* built = nullptr;
  BenchOptions options;
  double call_ns = 0;  // Roughly, once it has been screened.
};

// An entrant's times in a heat.
struct Placing {
  double median_ns = 0;
  // Its mean time over the first entrant's.
  double ratio = 1;
  Interval ci = {1, 1};
  std::vector<std::string> warnings;
  // Its mean time, over what that would be without its rare slow calls.
  double stall_factor = 1;
};

// It keeps the inputs and the reference on the device between candidates. It is not thread-safe,
// and the session and the reference must outlive its use.
class Tester {
 public:
  using Duration = std::chrono::nanoseconds;

  Tester(Session& session, const Reference* reference, bool name_flags)
      : session_(session), reference_(reference), run_{.name_flags = name_flags} {}

  // Checks the entrant, and takes a few samples; fewer if its cost is far above `best_cost`. A
  // fault of its own is not thrown, but is the trial's status. The trial has no defines.
  Trial Screen(const Entrant& entrant, Duration limit, double best_cost);

  // Puts it through all the checks of a benchmark, with a few samples or else for `budget`. The
  // trial holds only the outcome.
  Trial Verify(const Entrant& entrant, Duration limit, std::optional<Duration> budget);

  // Gives each entrant's result in each round, of `rounds` or as many more as fit in `budget`. They
  // take turns in the session's own worker, which is quick but sees only one placement.
  std::vector<std::vector<BenchResult>> TakeTurns(std::span<const Entrant> entrants, size_t rounds,
                                                  Duration budget, Duration limit);

  // Times two or more by turns, for about `budget`, and checks nothing.
  std::vector<Placing> Heat(std::span<const Entrant> entrants, Duration budget, Duration limit);

 private:
  // The arguments for one set of dims, and what the function should give for them.
  struct Inputs {
    std::vector<std::vector<std::string>> dims;
    std::vector<RetValue> arguments;
    std::vector<RetValue> expected;
    // The reference's results, which are far cheaper to check against than the reference is.
    std::optional<RetValue> truth;
    Duration reference_call{0};
  };

  PackedFunc Load(const Entrant& entrant, Duration limit);
  std::vector<RetValue> MakeArguments(const Workload& job, const PackedFunc& function,
                                      DLDevice device);
  Inputs& InputsFor(const Workload& job, const PackedFunc& function);
  void LearnTruth(const Workload& job, const PackedFunc& function, Inputs& inputs);
  const PackedFunc& ReferenceFor(const PackedFunc& function);
  BenchOptions OptionsFor(const Entrant& entrant) const;
  BenchResult CheckQuickly(const Entrant& entrant, const PackedFunc& function, Duration limit);
  BenchResult Check(const Entrant& entrant, const PackedFunc& function, BenchOptions options,
                    Duration limit);
  Trial Attempt(Duration limit, const std::function<void(Trial&)>& body);
  std::vector<Placing> HeatOnClient(std::span<const Entrant> entrants, Duration budget,
                                    Duration limit);

  Session& session_;
  const Reference* const reference_;
  const RunOptions run_;
  PackedFunc reference_function_;
  std::optional<Inputs> inputs_;  // Those that were used last.
  bool blames_job_ = false;       // What is being done now cannot fail through a candidate's fault.
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_TESTER_H_
