// A workload is one job, described apart from any session: a module, a function, its inputs, and
// how to check its results. These functions run it as the command line does.
//
//   const farcall::Workload conv = {
//       .module = {"conv.c"},
//       .function = "conv",
//       .options = {.signature = "(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64)"},
//       .inputs = {.dims = {{"n", {1024, 4096}}, {"k", 16}}},
//   };
//   std::cout << farcall::FormatResults(farcall::Bench(session, conv));
//
// A Workload is a plain value, which any number of sessions and threads may run at once. Each
// function loads the module afresh, and waits. Failure is thrown as a farcall::Error.
#ifndef FARCALL_WORKLOAD_H_
#define FARCALL_WORKLOAD_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "farcall/argument.h"
#include "farcall/results.h"
#include "farcall/session.h"

namespace farcall {

struct ModuleSpec {
  // A file on this machine, which is built if it is source; with no '/' or '.', a module that the
  // server has registered; or "device:PATH" for a library that is already on the device.
  std::string name;
  BuildOptions build;
};

// The value of one of a signature's dimensions or type variables. Several values make a sweep.
struct FARCALL_API Dim {
  Dim(std::string name, int64_t size);
  Dim(std::string name, std::initializer_list<int64_t> sizes);
  // A dtype, or expressions in the earlier dimensions with commas between them: "f16", "n,2*n".
  Dim(std::string name, std::string_view text);
  // As the command line has it: "n=1024,4096".
  static Dim Parse(std::string_view text);

  std::string name;
  std::vector<std::string> values;
};

// Where a call's arguments come from. docs/signatures.md has the rules.
struct Inputs {
  // All of them or, with `dims` or `specs`, those that the signature leaves open.
  std::vector<Argument> arguments;
  // Makes random tensors and their sizes from the signature. Every combination of values is timed.
  std::vector<Dim> dims;
  // In place of `dims`: a JSON file of tensor specs to make random tensors from.
  std::filesystem::path specs;
  // The argument at index i draws from the seed `seed + i`.
  uint64_t seed = 0;
};

// Another function that does the workload's job. It has the workload's FunctionOptions, but for
// what it sets here.
struct Implementation {
  ModuleSpec module;     // With no name, it is the workload's. With no `build` either, so is that.
  std::string function;  // By default, the workload's.
  // Where a side of a comparison gets its tensors. By default, on the workload's device.
  std::optional<DLDevice> device;
  // With either of these, it takes the workload's inputs by name, as FunctionOptions::inputs says,
  // and has none of the workload's set-up. An empty signature stands for the function's own.
  std::optional<std::string> signature;
  std::vector<RetValue> arguments;
  std::optional<std::vector<Step>> setup;
  std::optional<std::vector<Step>> teardown;
  // Only for a reference: a function of this process, in place of a module's. See
  // BenchOptions::reference. A module named "ref.py" or "ref.py:FUNCTION" runs on this machine too.
  PackedFunc local;
};

// What the results must be. A wrong one is thrown as kWrongResult.
struct Check {
  // One for each of the function's results.
  std::vector<Argument> expect;
  // Only for Bench and Compare. This and the next three are those of BenchOptions.
  std::optional<Implementation> reference;
  bool reference_on_device = false;
  std::optional<double> rtol;
  std::optional<double> atol;
  // Only for Call: a JSON file of tensor specs, which picks the results and checks their layouts.
  std::filesystem::path output_specs;
  // As in BenchOptions. Call also cuts the outputs that it gives to their `lengths`.
  std::vector<std::string> skip;
  std::map<std::string, std::string> lengths;
};

struct Workload {
  ModuleSpec module;
  std::string function;
  FunctionOptions options;
  // Where the tensors go. By default the CPU or, for kernels, the first device of their kind.
  std::optional<DLDevice> device;
  Inputs inputs;
  Check check;
};

// How a module was built.
struct BuildInfo {
  std::vector<std::vector<std::string>> commands;  // One for each source, and then the link.
  bool cached = false;                             // No source had to be compiled.
  std::string compiler;                            // Its name and version.
};

struct CallResult {
  // With every tensor downloaded. Several results come as a tuple.
  RetValue value;
  std::vector<std::string> names;  // Of the results, with `output_specs` or `with_names`.
  std::optional<BuildInfo> build;  // Unless the module needed no building.
  // Of a model, if RunOptions::with_runtime is set: what ran it, and on how many threads.
  std::optional<std::string> runtime;
  std::optional<int> threads;
};

// For a program that shows or saves the work as it goes. The callbacks run on the calling thread,
// and an exception from one ends the run. Notes and compilers' warnings go to the session's stderr.
struct RunOptions {
  // Told of a slow step, such as "compiling for aarch64-linux-gnu", and of "" when that is over.
  std::function<void(std::string_view status)> on_status;
  // Call gives this its result before it checks it, so that a wrong one can be looked at.
  std::function<void(const CallResult&)> on_result;
  // Bench and Compare give these each record: before it has times, and when it has them. A sweep
  // that fails later has then not lost them.
  std::function<void(const Record&)> on_start;
  std::function<void(const Record&)> on_record;
  // Asks a model for its runtime, which costs a round trip.
  bool with_runtime = false;
  // Messages call the options by the command line's flags: "--dim" for `dims`.
  bool name_flags = false;
  // Call names each result: a model's output, an `out` parameter, or else "arr_" and its index.
  bool with_names = false;
};

// Throws for what is wrong with a workload and can be seen without a server. The functions below
// do this first. Call it yourself to fail before a long wait for a device.
FARCALL_API void Validate(const Workload& workload, const RunOptions& run = {});

// Calls the function once. Its dimensions must have one value each.
FARCALL_API CallResult Call(Session& session, const Workload& workload, const RunOptions& run = {});

// Gives a record for each point of the sweep. What the workload's check sets takes the place of the
// same in `options`.
FARCALL_API std::vector<Record> Bench(Session& session, const Workload& workload,
                                      const BenchOptions& options = {}, const RunOptions& run = {});

// The same for the workload's own function as side A, and `b` as side B.
FARCALL_API std::vector<Record> Compare(Session& session, const Workload& workload,
                                        const Implementation& b, const BenchOptions& options = {},
                                        const RunOptions& run = {});

// The same with several others, all timed by turns. Each point of the sweep gives a record for each
// of them, in which it is side B.
FARCALL_API std::vector<Record> CompareAll(Session& session, const Workload& workload,
                                           const std::vector<Implementation>& others,
                                           const BenchOptions& options = {},
                                           const RunOptions& run = {});

struct DescribeOptions {
  std::string signature;           // For the functions that have none.
  std::vector<Dim> dims;           // The sizes in the tensor specs.
  std::optional<DLDevice> device;  // The GPU to build a .cu file for.
  bool nodes = false;              // A model's graph lists every tensor and operator.
};

struct FunctionDescription {
  std::string name;
  std::string signature;  // Empty if it has none.
  std::string prototype;  // Of a plain C or C++ function, if it is known.
  // Each is empty unless the signature and `dims` settle all those tensors' shapes.
  std::vector<Map> input_specs;
  std::vector<Map> output_specs;
  std::optional<Map> graph;  // Of a model. docs/models.md lists its keys.
};

struct ModuleDescription {
  std::vector<FunctionDescription> functions;
  std::optional<BuildInfo> build;
};

// Loads a module, and says what its functions take and give.
FARCALL_API ModuleDescription Describe(Session& session, const ModuleSpec& module,
                                       const DescribeOptions& options = {},
                                       const RunOptions& run = {});

}  // namespace farcall

#endif  // FARCALL_WORKLOAD_H_
