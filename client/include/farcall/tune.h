// Finds the fastest variant of a workload. docs/tuning.md is the guide.
//
//   const farcall::TuneResult result =
//       farcall::Tune(session, sgemm, {.parameters = {{"TILE", {"8", "16", "32"}}}});
//   if (result.best() != nullptr) std::cout << result.best()->defines.at("TILE");
//
// A candidate that fails is a row of the result. Any other failure is thrown as a farcall::Error.
// Any thread may call these functions.
#ifndef FARCALL_TUNE_H_
#define FARCALL_TUNE_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/pool.h"
#include "farcall/workload.h"

namespace farcall {

// One thing to vary. The workload's grid, block and dims may use its name. A Dim of the workload
// that has several values is varied too.
struct FARCALL_API TuneParameter {
  enum class Kind {
    kDefine,  // The compiler gets -DNAME=VALUE.
    kFlags,   // Each value is any number of compiler flags.
    kLaunch,  // A number that the compiler does not get, so its values share one build.
  };

  // As the command line has it: "TILE=8,16,32". A comma in parentheses, or after a backslash, is
  // part of a value.
  static TuneParameter Parse(std::string_view text, Kind kind = Kind::kDefine);

  std::string name;
  std::vector<std::string> values;
  Kind kind = Kind::kDefine;
};

// One value for each parameter, and what came of trying it.
struct TuneCandidate {
  enum class Status { kOk, kCompileError, kCrashed, kTimedOut, kWrongResult, kFailed };

  std::map<std::string, std::string> defines;  // Of every kind of parameter, by name.
  Status status = Status::kOk;
  std::string message;  // Why it is not kOk.

  // The rest is only for kOk. Unless it was a finalist, the time is from a few samples.
  std::optional<double> median_ns;
  std::optional<double> gflops;
  std::optional<double> gbytes_per_s;
  // Of a finalist: its time over the best's, from interleaved samples, and an interval for that.
  std::optional<double> ratio;
  std::optional<Interval> ratio_ci;

  bool resumed = false;  // The store had it.
};

struct TuneProgress {
  enum class Phase { kCompiling, kMeasuring, kFinal };

  Phase phase = Phase::kCompiling;
  uint64_t tried = 0;
  std::optional<uint64_t> total;  // As TuneResult::space_size.
  uint64_t finalists = 0;         // Those that are left, in kFinal.
  std::optional<TuneCandidate> best;
};

struct TuneOptions {
  std::vector<TuneParameter> parameters;
  // Conditions that a candidate must meet: "MR * NR <= 64".
  std::vector<std::string> where;

  // No new candidate is begun after this long. The final follows.
  std::chrono::nanoseconds time = std::chrono::minutes(10);
  // The most candidates to try, counting those in the store. Zero means no limit.
  uint64_t max_candidates = 0;
  // Compilers that run at once. Zero means one for each of this machine's CPUs.
  int jobs = 0;
  // Each result is added to this file as it comes, and those that it has are not measured again.
  std::filesystem::path store;

  // How candidates are timed. Its budget limits the final, and its margin is the difference
  // between finalists that is not worth resolving.
  BenchOptions bench;

  // Its calls never overlap. With a session they are on the calling thread, and with a pool on any.
  // An exception from it ends the run.
  std::function<void(const TuneProgress&)> on_progress;
  // Messages call the options by the command line's flags.
  bool name_flags = false;
};

struct TuneResult {
  // Null if no candidate worked.
  const TuneCandidate* best() const {
    const bool works = !candidates.empty() && candidates[0].status == TuneCandidate::Status::kOk;
    return works ? candidates.data() : nullptr;
  }

  std::string module;
  std::string function;
  std::string device;                     // What it is: "AMD EPYC 7B13".
  std::vector<TuneParameter> parameters;  // Those given, and then the dims that were varied.
  // The finalists from the best down, then the others that worked, then those that failed.
  std::vector<TuneCandidate> candidates;
  // How many candidates meet the conditions, unless there were too many to count.
  std::optional<uint64_t> space_size;
  std::vector<std::string> warnings;
  // The name and version of the compiler, and the flags that every candidate was given. The name is
  // empty if nothing was compiled.
  std::string compiler;
  std::string cflags;
};

// Throws for what is wrong with a tuning job and can be seen without a server. Tune does this
// first.
FARCALL_API void Validate(const Workload& workload, const TuneOptions& options);

// Nothing is compiled while anything is measured. The workload's timeout, or else the session's,
// limits each candidate's trial. With neither, the limit follows from the quickest trial.
FARCALL_API TuneResult Tune(Session& session, const Workload& workload, const TuneOptions& options);

// The same on every device that the pool can spare, of the model of the first that it gives.
FARCALL_API TuneResult Tune(const Pool& pool, const Workload& workload, const TuneOptions& options,
                            const PoolRequest& request = {}, const SessionOptions& session = {});

// A table, JSON, CSV, or an HTML page with plots of the space.
FARCALL_API std::string FormatTuning(const TuneResult& result,
                                     ResultFormat format = ResultFormat::kTable);

// The spellings in JSON.
constexpr std::string_view ToString(TuneCandidate::Status status) {
  constexpr std::string_view kNames[] = {"ok",        "compile_error", "crashed",
                                         "timed_out", "wrong_result",  "failed"};
  return kNames[static_cast<int>(status)];
}

}  // namespace farcall

#endif  // FARCALL_TUNE_H_
