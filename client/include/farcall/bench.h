// What Session::Bench and Session::Compare take and give. docs/benchmarking.md has the method.
//
//   farcall::BenchResult result = session.Bench(matmul, {.flops = "2*m*n*k"}, a, b);
//   std::cout << result.median_ns;
#ifndef FARCALL_BENCH_H_
#define FARCALL_BENCH_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "farcall/module.h"

namespace farcall {

struct BenchProgress {
  enum class Phase { kQueued, kWarmingUp, kSampling };

  Phase phase = Phase::kQueued;
  uint64_t samples = 0;
  double fraction = 0;   // Of the budget, or of `repeat`.
  double median_ns = 0;  // So far; of side A in a comparison. Zero before the first sample.
};

struct BenchOptions {
  // Sampling ends when the median's interval is within this fraction of it, or else when the budget
  // is spent. A comparison ends at its verdict instead.
  double precision = 0.01;
  // Left unset, it is 2 s, or 30 s for a comparison.
  std::optional<std::chrono::nanoseconds> budget;
  // Left unset, the warm-up lasts until the times have settled.
  std::optional<std::chrono::nanoseconds> warmup;

  // These three are for comparisons. Times within this fraction of each other are the same.
  double margin = 0.01;
  // The chance that the ratio's interval holds or, with several, that all of them do.
  double confidence = 0.99;
  // The fraction that you will give to Gate. Sampling then ends as soon as the interval is on one
  // side of 1 + `gate`, whatever the verdict.
  std::optional<double> gate;

  // Fixed controls, as in TVM's time_evaluator. Zero leaves each to Farcall.
  uint64_t number = 0;  // Calls in a sample.
  // Samples, all in one worker and at one placement. With `number` too, the warm-up is by default
  // one call.
  uint64_t repeat = 0;
  // A shorter sample is thrown away, and `number` is raised.
  std::chrono::nanoseconds min_repeat{0};
  // A pause after the first sample, and then after every `repeats_to_cooldown` samples.
  std::chrono::nanoseconds cooldown{0};
  uint64_t repeats_to_cooldown = 1;

  // Empties the device's caches before each sample, which is one call unless `number` says
  // otherwise.
  bool cold_cache = false;
  // Whether each call gets the first contents of the tensors that the function changes. The copying
  // is not timed. Left unset, it is true, except with `in_place`.
  std::optional<bool> restore;
  // Whether small tensors that the server filled with random numbers are shuffled before each call,
  // so that the branch predictor cannot learn them. Your own data never is. Left unset, it is true
  // if the function is quicker on inputs that repeat.
  std::optional<bool> vary_inputs;
  // Pins the worker's threads to these CPUs.
  std::vector<int> cpus;
  // Sets OMP_NUM_THREADS and its like, in a fresh worker.
  int threads = 0;
  // Runs in a new process, where the module has fresh globals.
  bool fresh_worker = false;
  // The function is given copies of the tensor arguments. With this it is given the caller's own,
  // as in TVM, and nothing is copied or checked.
  bool in_place = false;
  // The accelerator that the function works on, whose clock then times it. Left unset, it is the
  // first one that has a tensor of the arguments, or else the CPU.
  std::optional<DLDevice> device;

  // The work of one call, as expressions in the signature's dimensions: "2*m*n*k".
  std::string flops;
  std::string bytes;

  // One value for each of the function's results. A wrong one is thrown as kWrongResult.
  std::vector<RetValue> expect;
  // A function that gives the right results. It runs in another worker, on fresh inputs too. It may
  // also be a function of this process, which runs on the calling thread and must not use the
  // session. That gets the arguments as local values, and returns what a call should.
  PackedFunc reference;
  // It gets its tensors on the CPU, unless it is an accelerator's kernel or this is set.
  bool reference_on_device = false;
  // A number is right if |actual - expected| <= atol + rtol * |expected|. The defaults suit the
  // dtype and the data's scale.
  std::optional<double> rtol;
  std::optional<double> atol;
  // Results that no check looks at, and `expect` leaves out. Each is named by its parameter, by
  // "result" if it is the function's own, or by its position.
  std::vector<std::string> skip;
  // For an output that is only partly written, the result that says how many elements count.
  std::map<std::string, std::string> lengths;

  // Called a few times a second, between samples, on any thread. It must not throw, or use the
  // session.
  std::function<void(const BenchProgress&)> on_progress;
};

// One of the functions that Session::CompareAll times.
struct BenchSide {
  PackedFunc function;
  // It gets its tensors on this device. Left unset, it gets them where the caller's are.
  std::optional<DLDevice> device;
};

struct Interval {
  double low = 0;
  double high = 0;
};

// The state of the machine while the samples ran. What it does not report is absent.
struct Conditions {
  std::string cpu;
  bool emulated = false;
  std::optional<std::string> governor;
  std::optional<double> frequency_hz;
  std::optional<double> temperature_c;
  // The share of the time that a hypervisor gave to other machines.
  std::optional<double> steal_fraction;
  // The share of the time that the function was ready to run while other processes had its CPU.
  std::optional<double> wait_fraction;
  std::optional<uint64_t> context_switches;  // Involuntary ones.
  // For one call: "cycles", "instructions", "cache_misses", "branch_misses".
  std::map<std::string, double> counters;
  // Of a model: what ran it, and on how many threads.
  std::optional<std::string> runtime;
  std::optional<int> threads;
  // The name of the accelerator that had the tensors, if one did, and its state.
  std::optional<std::string> accelerator;
  std::optional<double> accelerator_frequency_hz;
  std::optional<double> accelerator_memory_frequency_hz;
  std::optional<double> accelerator_temperature_c;
  std::optional<std::string> accelerator_throttling;  // What held its clocks down, if anything did.
};

enum class StopReason { kPrecision, kBudget, kRepeat, kSampleLimit };

// Every time is that of one call.
struct BenchResult {
  double median_ns = 0;
  Interval ci_ns;      // 95%, for the median, across the rounds.
  double mean_ns = 0;  // Of the samples as they are.
  // The mean without the time that the host gave to other processes or machines. Unlike the median,
  // it counts a cost that only some calls have. Verdicts use it. Version 0.1.0 did not measure it.
  std::optional<double> net_mean_ns;
  std::optional<Interval> net_mean_ci_ns;  // 95%.
  double min_ns = 0;
  double max_ns = 0;
  double iqr_ns = 0;      // The spread: from the first quartile to the third.
  uint64_t outliers = 0;  // Samples more than 3 times that outside the quartiles. They are kept.

  std::vector<double> samples_ns;  // In the order taken.
  uint64_t number = 0;             // Calls in the last sample.
  uint64_t warmup_calls = 0;
  uint64_t checks = 0;  // Calls whose results were compared with `expect` or `reference`.
  StopReason stop_reason = StopReason::kPrecision;
  std::vector<std::string> restored;  // The tensors that got their first contents before each call.

  std::map<std::string, int64_t> dimensions;
  // At the median, from BenchOptions::flops and BenchOptions::bytes.
  std::optional<double> gflops;
  std::optional<double> gbytes_per_s;

  Conditions conditions;
  std::vector<std::string> warnings;

  std::vector<std::string> shuffled;  // See BenchOptions::vary_inputs.
  uint64_t rounds = 1;                // The placements of tensors and stack that were sampled.
  uint64_t workers = 1;               // The processes that were sampled.
  // By what fraction one placement was slower than another, if that was notable and repeatable.
  std::optional<double> placement_effect;
  // The function's own result on your inputs, such as a size or an error code.
  std::optional<std::variant<bool, int64_t, uint64_t, double, std::string>> returned;
  // Of a whole program: the most that one of its processes had resident.
  std::optional<uint64_t> peak_memory_bytes;
};

// What B is, next to A.
enum class Verdict { kInconclusive, kSame, kFaster, kSlower };

struct CompareResult {
  double ratio = 0;  // B's net mean time over A's.
  Interval ci;       // At `confidence`.
  Verdict verdict = Verdict::kInconclusive;
  // The machine was too noisy to trust `ci`, so the verdict is kInconclusive whatever it says.
  bool verdict_withheld = false;
  // Sample i of each was taken in the same block.
  BenchResult a;
  BenchResult b;
  std::vector<std::string> warnings;
  double margin = 0.01;  // These two are those of BenchOptions.
  double confidence = 0.99;
};

// The spellings in JSON.
constexpr std::string_view ToString(StopReason reason) {
  constexpr std::string_view kNames[] = {"precision", "budget", "repeat", "sample_limit"};
  return kNames[static_cast<int>(reason)];
}

constexpr std::string_view ToString(Verdict verdict) {
  constexpr std::string_view kNames[] = {"inconclusive", "same", "faster", "slower"};
  return kNames[static_cast<int>(verdict)];
}

}  // namespace farcall

#endif  // FARCALL_BENCH_H_
