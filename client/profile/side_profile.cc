#include "client/profile/side_profile.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "client/profile/glue.h"
#include "client/profile/hot_code.h"
#include "client/profile/shares.h"

namespace farcall::profile {
namespace {

// From this share of the time on, what the samples cannot show gets a note.
constexpr double kNotableShare = 0.1;
constexpr int kMostLibraries = 1000;
constexpr int kDeepestSentStack = 256;

template <typename T, typename Sent>
std::optional<T> IfSent(bool is_sent, Sent value) {
  return is_sent ? std::optional(static_cast<T>(value)) : std::nullopt;
}

void CheckIndexes(const v1::CodeProfile& sent) {
  const auto has_library = [&](const auto& each) {
    return std::cmp_less(each.library(), sent.libraries_size());
  };
  const auto has_locations = [&](const v1::CodeProfile::Stack& stack) {
    return stack.locations_size() <= kDeepestSentStack &&
           std::ranges::all_of(stack.locations(), [&](uint32_t index) {
             return std::cmp_less(index, sent.locations_size());
           });
  };
  if (sent.libraries_size() > kMostLibraries ||
      !std::ranges::all_of(sent.locations(), has_library) ||
      !std::ranges::all_of(sent.code(), has_library) ||
      !std::ranges::all_of(sent.stacks(), has_locations)) {
    throw Error(ErrorKind::kInternal, "the server's profile is damaged");
  }
}

void ReadStacks(const v1::CodeProfile& sent, const Symbolizers& symbolizers, SideProfile& made) {
  for (const v1::CodeProfile::Location& location : sent.locations()) {
    Symbolizer& symbolizer = *symbolizers[location.library()];
    made.locations.push_back({symbolizer.name(),
                              absl::BytesToHexString(sent.libraries(location.library()).build_id()),
                              location.address(), symbolizer.FramesAt(location.address())});
  }
  for (const v1::CodeProfile::Stack& stack : sent.stacks()) {
    SampledStack& own =
        made.stacks.emplace_back(SampledStack{{stack.locations().begin(), stack.locations().end()},
                                              stack.samples(),
                                              stack.cpu_ns(),
                                              stack.truncated()});
    made.samples += stack.samples();
    if (!own.locations.empty()) continue;
    own.locations = {made.locations.size()};
    made.locations.push_back({.frames = {{"[unknown]"}}});
  }
}

void NoteWhatIsMissing(const Symbolizers& symbolizers, SideProfile& made) {
  const double all_ns = SampledNs(made);
  std::map<std::string, double> without_lines;
  for (const SampledStack& stack : made.stacks) {
    const CodeLocation& leaf = made.locations[stack.locations[0]];
    if (leaf.frames[0].file.empty() && leaf.frames[0].function != "[farcall]") {
      without_lines[leaf.library] += static_cast<double>(stack.cpu_ns) / all_ns;
    }
  }
  for (const auto& symbolizer : symbolizers) {
    const std::string& name = symbolizer->name();
    if (name.empty() || std::exchange(without_lines[name], 0) < kNotableShare) continue;
    made.notes.push_back(
        Cat(name, " has no source lines, because ",
            symbolizer->has_file()
                ? "it has no debug information; build it with -g, or install its debug package"
                : "this machine lacks the device's build of it; give a sysroot that has it"));
  }
  if (made.samples == 0) {
    made.notes.emplace_back("no sample was taken; raise the duration");
  } else if (made.sampler == ProfileSampler::kPerfEvent && made.system_share >= kNotableShare) {
    made.notes.push_back(absl::StrFormat(
        "%.0f%% of the CPU time was in the operating system, and is in no share; the timer sampler "
        "charges it to the code that caused it",
        100 * made.system_share));
  }
}

void ReadCounters(const v1::Profile& sent, const BenchResult& times, SideProfile& made) {
  const v1::CodeProfile& code = sent.code();
  // The benchmark's come first, since they hold none of the sampler's own work.
  made.counters = times.conditions.counters;
  for (const auto& [name, count] : code.counters()) {
    made.counters.emplace(name, static_cast<double>(count) / std::max<double>(sent.calls(), 1));
  }
  if (!made.counters.contains("cycles")) {
    made.why_no_counters =
        !code.why_no_counters().empty()
            ? code.why_no_counters()
            : "they stood still for part of the time; pin the function to one kind of core";
  }
  const double cpu_ns = static_cast<double>(code.user_ns()) + static_cast<double>(code.system_ns());
  made.system_share = static_cast<double>(code.system_ns()) / std::max(cpu_ns, 1.0);
}

void ReadCode(const v1::Profile& sent, const std::string& triple, const LibrarySearch& search,
              SideProfile& made) {
  const v1::CodeProfile& code = sent.code();
  CheckIndexes(code);
  made.sampler = code.sampler() == v1::ProfileRequest::TIMER ? ProfileSampler::kTimer
                                                             : ProfileSampler::kPerfEvent;
  made.period_ns = code.period_ns();
  Symbolizers symbolizers;
  for (int i = 0; i < code.libraries_size(); ++i) {
    symbolizers.push_back(std::make_unique<Symbolizer>(code, i, search));
  }
  ReadStacks(code, symbolizers, made);
  DropGlue(made);
  // Unlike the process's CPU time, the samples leave out the restoring of tensors.
  const double sampled_part =
      made.sampler == ProfileSampler::kTimer ? 1 : std::max(1 - made.system_share, kNotableShare);
  made.busy_threads = SampledNs(made) / sampled_part / std::max<double>(sent.timed_ns(), 1);
  AddShares(made);
  auto hot_code = FindHotCode(code, SampledNs(made), triple, symbolizers);
  if (hot_code.ok()) {
    made.hot_code = *std::move(hot_code);
  } else {
    made.notes.push_back(Cat("there are no instructions, because ", hot_code.status().message()));
  }
  NoteWhatIsMissing(symbolizers, made);
}

void ReadModel(const v1::ModelProfile& sent, SideProfile& made) {
  made.model = {IfSent<double>(sent.has_inference_ns(), sent.inference_ns()),
                IfSent<double>(sent.has_load_ns(), sent.load_ns()),
                IfSent<double>(sent.has_first_inference_ns(), sent.first_inference_ns()),
                IfSent<uint64_t>(sent.has_peak_memory_bytes(), sent.peak_memory_bytes())};
  double all_ns = 0;
  for (const v1::ModelProfile::Operator& each : sent.operators()) {
    const double ns = std::isfinite(each.time_ns()) ? std::max(each.time_ns(), 0.0) : 0;
    all_ns += ns;
    made.operators.push_back({.name = each.name(),
                              .type = each.type(),
                              .inputs = {each.inputs().begin(), each.inputs().end()},
                              .outputs = {each.outputs().begin(), each.outputs().end()},
                              .index = made.operators.size(),
                              .time_ns = ns,
                              .backend = each.backend(),
                              .fell_back = each.fell_back()});
  }
  for (OperatorShare& each : made.operators) each.share = all_ns > 0 ? each.time_ns / all_ns : 0;
  std::ranges::stable_sort(made.operators, std::greater(), &OperatorShare::time_ns);
}

KernelResources ReadKernel(const v1::KernelProfile& sent) {
  return {
      .name = sent.name(),
      .registers = IfSent<int>(sent.has_registers(), sent.registers()),
      .local_bytes = IfSent<uint64_t>(sent.has_local_bytes(), sent.local_bytes()),
      .private_bytes = IfSent<uint64_t>(sent.has_private_bytes(), sent.private_bytes()),
      .spill_bytes = IfSent<uint64_t>(sent.has_spill_bytes(), sent.spill_bytes()),
      .block_threads = IfSent<int>(sent.has_block_threads(), sent.block_threads()),
      .most_block_threads = IfSent<int>(sent.has_most_block_threads(), sent.most_block_threads()),
      .warp_threads = IfSent<int>(sent.has_warp_threads(), sent.warp_threads()),
      .occupancy = IfSent<double>(sent.has_occupancy(), sent.occupancy()),
      .occupancy_limit = sent.occupancy_limit(),
      .upload_ns = IfSent<double>(sent.has_upload_ns(), sent.upload_ns()),
      .download_ns = IfSent<double>(sent.has_download_ns(), sent.download_ns()),
      .upload_bytes = sent.upload_bytes(),
      .download_bytes = sent.download_bytes()};
}

}  // namespace

SideProfile ReadSideProfile(const v1::Profile& sent, const BenchResult& times,
                            const std::string& triple, const LibrarySearch& search) {
  SideProfile made = {
      .calls = sent.calls(),
      .call_ns = static_cast<double>(sent.timed_ns()) / std::max<double>(sent.calls(), 1),
      .notes = {sent.notes().begin(), sent.notes().end()}};
  if (sent.has_model()) ReadModel(sent.model(), made);
  if (sent.has_kernel()) made.kernel = ReadKernel(sent.kernel());
  if (sent.has_code()) {
    ReadCounters(sent, times, made);
    ReadCode(sent, triple, search, made);
  } else if (!made.model && !made.kernel) {
    made.notes.emplace_back("the function launches its own kernels, so there is only its time");
  }
  return made;
}

}  // namespace farcall::profile
