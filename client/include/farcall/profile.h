// Says where a workload's time goes. docs/profiling.md has the method.
//
//   std::vector<farcall::ProfileResult> profiles = farcall::Profile(session, conv);
//   std::cout << farcall::FormatProfiles(profiles);
//   std::cout << profiles[0].functions[0].name;
//
// The results are plain values, and need no session. Failure is thrown as a farcall::Error. Any
// thread may call these functions.
#ifndef FARCALL_PROFILE_H_
#define FARCALL_PROFILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace farcall {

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

}  // namespace farcall

#endif  // FARCALL_PROFILE_H_
