// Says where a workload's time goes. docs/profiling.md has the method.
//
//   std::vector<farcall::ProfileResult> profiles = farcall::Profile(session, conv);
//   std::cout << farcall::FormatProfiles(profiles);
//   std::cout << profiles[0].sides[0].functions[0].name;
//
// The results are plain values, and need no session. Failure is thrown as a farcall::Error. Any
// thread may call these functions.
#ifndef FARCALL_PROFILE_H_
#define FARCALL_PROFILE_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/workload.h"

namespace farcall {

// What interrupts the code to take a sample. kAny is perf_event_open if the device allows it.
enum class ProfileSampler { kAny, kPerfEvent, kTimer };

// The device's peak rates: those in the user's cache if there are any, measured anew, or none.
enum class Roofs { kKept, kFresh, kOff };

struct ProfileResult;

struct ProfileOptions {
  // For the benchmark that comes first. Its `flops` and `bytes` place the function on the roofline.
  BenchOptions bench;
  // Of the sampled calls, for each side. It may be a minute at most.
  std::chrono::nanoseconds duration = std::chrono::seconds(6);
  ProfileSampler sampler = ProfileSampler::kAny;
  Roofs roofs = Roofs::kKept;
  // If set, the libraries that were built from source are saved in this folder, as NAME.so.
  std::filesystem::path keep;
  // It is given each result as that is made. A sweep that fails later has then not lost them.
  std::function<void(const ProfileResult&)> on_result;
};

// In the lists below, a `share` is a fraction of the CPU time of all samples, and the largest comes
// first. A file is empty, and a line 0, where there is no debug information.

struct FunctionShare {
  std::string name;
  std::string library;
  double share = 0;        // Its own, without what it calls or has inlined.
  double total_share = 0;  // With those.
  bool inlined = false;    // Wherever it was seen.
};

struct LineShare {
  std::string file;
  int line = 0;
  std::string function;
  double share = 0;
  std::string text;  // Empty if the file is not on this machine.
};

struct InstructionShare {
  uint64_t address = 0;  // In the library's file.
  std::string text;
  double share = 0;
  std::string file;
  int line = 0;
};

// What the compiler's vectoriser has said of a loop.
struct Remark {
  std::string file;
  int line = 0;
  bool vectorized = false;
  std::string text;
};

// An innermost loop that takes much of the time or, without `is_loop`, such code outside any loop.
struct HotCode {
  std::string function;
  std::string library;
  bool is_loop = false;
  std::string file;  // These two are of the loop's branch, or else of the hottest instruction.
  int line = 0;
  double share = 0;
  std::vector<InstructionShare> instructions;  // In their order.
  std::vector<Remark> remarks;
};

struct StackFrame {
  std::string function;
  std::string file;
  int line = 0;
};

// One instruction that a sample or a call was at.
struct CodeLocation {
  std::string library;
  std::string build_id;  // The library's, in hexadecimal.
  uint64_t address = 0;
  std::vector<StackFrame> frames;  // Each but the last is inlined in the next. It is never empty.
};

struct SampledStack {
  std::vector<size_t> locations;  // Indexes, the innermost first. It is never empty.
  uint64_t samples = 0;
  uint64_t cpu_ns = 0;
  bool truncated = false;  // Its outer callers could not be found.
};

struct MemoryLevel {
  std::string name;    // "L1", "L2" and so on, and last "memory".
  uint64_t bytes = 0;  // Of a cache, as one core sees it.
  double gbytes_per_s = 0;
};

// The device's limits, and where the function lies under them.
struct Roofline {
  // kUnknown is for a function that is far from the memory's limit, and whose flops are not given.
  // It is also for one that seems to be far above a roof, so that its flops or bytes must be wrong.
  enum class Bound { kUnknown, kMemory, kCompute };

  int threads = 1;    // The function kept so many busy, and the roofs are for as many.
  std::string dtype;  // Of the peak: "f32" or "f64".
  double peak_gflops = 0;
  std::vector<MemoryLevel> levels;
  size_t level = 0;  // The first of those that holds the function's tensors.

  std::optional<double> gflops;
  double gbytes_per_s = 0;  // From BenchOptions::bytes, or else each tensor moved once.
  Bound bound = Bound::kUnknown;
  double share_of_roof = 0;  // Of the one that binds, or else of the memory's.
};

// One operator of a model.
struct OperatorShare {
  std::string name;                 // What tells it from others of its type.
  std::string type;                 // "CONV_2D"
  std::vector<std::string> inputs;  // "f32[1,224,224,3]"
  std::vector<std::string> outputs;
  size_t index = 0;    // Its place in the order of running.
  double time_ns = 0;  // In one inference, as measured. It is not scaled to the whole.
  double share = 0;    // Of the sum of all operators' times.
  std::string backend;
  bool fell_back = false;  // The fast delegate did not take it.
};

// What a model costs apart from its operators.
struct ModelCosts {
  // One whole inference of those in which the operators were timed.
  std::optional<double> inference_ns;
  std::optional<double> load_ns;
  std::optional<double> first_inference_ns;
  std::optional<uint64_t> peak_memory_bytes;
};

// What an accelerator's driver tells of a kernel. What it does not tell is absent.
struct KernelResources {
  std::string name;
  std::optional<int> registers;  // Of one thread.
  // Of one block: OpenCL's __local memory, or CUDA's shared memory.
  std::optional<uint64_t> local_bytes;
  // Of one thread, outside its registers: OpenCL's private memory, or CUDA's local memory.
  std::optional<uint64_t> private_bytes;
  std::optional<uint64_t> spill_bytes;  // The part of that which is spilled registers.
  std::optional<int> block_threads;     // In this launch.
  std::optional<int> most_block_threads;
  std::optional<int> warp_threads;  // A block's threads should be a multiple of this.
  // The share of a multiprocessor's threads that this launch's blocks can fill.
  std::optional<double> occupancy;
  std::string occupancy_limit;  // What holds that down: "registers".
  // Copying one call's inputs to the device, and its outputs back.
  std::optional<double> upload_ns;
  std::optional<double> download_ns;
  uint64_t upload_bytes = 0;
  uint64_t download_bytes = 0;
};

// The profile of one function. Work on an accelerator has no samples.
struct SideProfile {
  ProfileSampler sampler = ProfileSampler::kAny;  // The one that was used, if any was.
  uint64_t period_ns = 0;
  uint64_t samples = 0;
  uint64_t calls = 0;
  double call_ns = 0;       // The mean of those calls, with the cost of sampling.
  double busy_threads = 0;  // Their CPU time over their wall time.
  double system_share = 0;  // Of that CPU time, what was spent in the operating system.

  std::vector<FunctionShare> functions;
  std::vector<LineShare> lines;
  std::vector<HotCode> hot_code;
  std::vector<CodeLocation> locations;
  std::vector<SampledStack> stacks;
  // The lines of the source files that have samples and are on this machine.
  std::map<std::string, std::vector<std::string>> sources;

  // For one call: those of Conditions::counters, "page_faults" and "sleeps".
  std::map<std::string, double> counters;
  std::string why_no_counters;  // Empty unless the hardware's are missing.
  std::optional<Roofline> roofline;

  std::vector<OperatorShare> operators;
  std::optional<ModelCosts> model;
  std::optional<KernelResources> kernel;

  std::filesystem::path kept;      // See ProfileOptions::keep.
  std::vector<std::string> notes;  // What is missing or less exact than it could be, and why.
};

// The time in one call of a function or a type of operator, on each side of a comparison.
struct ProfileChange {
  std::string name;
  double a_ns = 0;
  double b_ns = 0;
};

// The profiles at one point of a sweep.
struct ProfileResult {
  Record record;                       // The benchmark or comparison, which ran with no sampling.
  std::vector<SideProfile> sides;      // One for each of the record's.
  std::vector<ProfileChange> changes;  // Of a comparison. The largest difference comes first.
};

// Does what Bench does, and then samples further calls. It gives a result for each point of the
// sweep.
FARCALL_API std::vector<ProfileResult> Profile(Session& session, const Workload& workload,
                                               const ProfileOptions& options = {},
                                               const RunOptions& run = {});
// The same after Compare, with the workload's own function as side A.
FARCALL_API std::vector<ProfileResult> ProfileBoth(Session& session, const Workload& workload,
                                                   const Implementation& b,
                                                   const ProfileOptions& options = {},
                                                   const RunOptions& run = {});

// kPprof is a compressed profile.proto, and no text.
enum class ProfileFormat { kTable, kJson, kHtml, kPprof };

// Each of these reads a word of the command line: "table", "json", "html" or "pprof"; "any", "perf"
// or "timer"; and "kept", "fresh" or "off".
FARCALL_API ProfileFormat ParseProfileFormat(std::string_view name);
FARCALL_API ProfileSampler ParseProfileSampler(std::string_view name);
FARCALL_API Roofs ParseRoofs(std::string_view name);

FARCALL_API std::string FormatProfiles(std::span<const ProfileResult> results,
                                       ProfileFormat format = ProfileFormat::kTable);

}  // namespace farcall

#endif  // FARCALL_PROFILE_H_
