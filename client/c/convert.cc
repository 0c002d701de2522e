#include "client/c/convert.h"

#include "client/compile/compile.h"
#include "client/workload/refuse.h"
#include "client/workload/sweep.h"

namespace farcall::c {
namespace {

// These structs have had one size so far. When one grows, take the earlier sizes too.
template <typename T>
const T& Sized(const T* given, const char* name) {
  if (Require(given)->size == sizeof(T)) return *given;
  Refuse("the size in a ", name, " is ", given->size, ", but must be its sizeof, ", sizeof(T));
}

std::vector<Argument> ToArguments(const FarcallValue* values, size_t count) {
  std::vector<Argument> arguments;
  arguments.reserve(count);
  for (size_t i = 0; i < count; ++i) arguments.emplace_back(RetValue(ArgValue(Require(values)[i])));
  return arguments;
}

}  // namespace

BuildOptions ToBuildOptions(const char* const* sources, const char* flags) {
  BuildOptions options = {.flags = ValueOrThrow(compile::SplitWords(TextOf(flags)))};
  while (sources != nullptr && *sources != nullptr) options.sources.emplace_back(*sources++);
  return options;
}

Workload ToWorkload(const FarcallWorkload* given) {
  const FarcallWorkload& in = Sized(given, "FarcallWorkload");
  Workload job = {.module = {TextOf(in.module), ToBuildOptions(in.sources, in.flags)},
                  .function = TextOf(in.function),
                  .options = {.signature = TextOf(in.signature)},
                  .inputs = {.arguments = ToArguments(in.args, in.arg_count), .seed = in.seed},
                  .check = {.expect = ToArguments(in.expect, in.expect_count)}};
  if (in.device != nullptr) {
    job.device = ParseDevice(in.device);
    if (!job.device) Refuse("'", in.device, "' is not a device like cpu, opencl:0 or cuda:0");
  }
  if (in.grid != nullptr) job.options.grid = workload::SplitExpressions(in.grid);
  if (in.block != nullptr) job.options.block = workload::SplitExpressions(in.block);
  for (const char* const* dim = in.dims; dim != nullptr && *dim != nullptr; ++dim) {
    job.inputs.dims.push_back(Dim::Parse(*dim));
  }
  if (in.reference != nullptr || in.reference_function != nullptr) {
    job.check.reference = {{TextOf(in.reference), job.module.build}, TextOf(in.reference_function)};
  }
  if (in.rtol != nullptr) job.check.rtol = *in.rtol;
  if (in.atol != nullptr) job.check.atol = *in.atol;
  return job;
}

BenchOptions ToBenchOptions(const FarcallBenchOptions* given) {
  if (given == nullptr) return {};
  const FarcallBenchOptions& in = Sized(given, "FarcallBenchOptions");
  BenchOptions options = {.number = in.number,
                          .repeat = in.repeat,
                          .cold_cache = in.cold_cache != 0,
                          .threads = in.threads,
                          .flops = TextOf(in.flops),
                          .bytes = TextOf(in.bytes)};
  if (in.budget_ns != 0) options.budget = std::chrono::nanoseconds(in.budget_ns);
  if (in.precision != 0) options.precision = in.precision;
  if (in.warmup_ns != 0) options.warmup = std::chrono::nanoseconds(in.warmup_ns);
  if (in.margin != 0) options.margin = in.margin;
  if (in.confidence != 0) options.confidence = in.confidence;
  if (in.gate != 0) options.gate = in.gate;
  return options;
}

}  // namespace farcall::c
